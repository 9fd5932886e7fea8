"""Plum: six metaheuristics over edits of a prompt's phrases."""

import math
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from strop.candidates.prompt import Prompt
from strop.search.context import Search
from strop.search.evolution.population import Population, evolve_population
from strop.search.evolution.schedule import Schedule
from strop.search.evolution.selection import run_tournament

SCHEDULE = Schedule(epochs=50)
MAX_EPOCHS_WITHOUT_IMPROVEMENT = 7
MUTATION_RATE = 0.5
TABU_LENGTH, TABU_ADMISSION_RATE = 5, 0.5
SEGMENT_COUNT, MEMORY_RATE, PITCH_RATE = 5, 0.4, 0.5

_PHRASE = re.compile(r".+?(?:[.,;:!?]\s+|\n+|\s(?=(?:and|or|as|by|with|into|that)\s)|$)", re.DOTALL)


@dataclass
class PhraseSequence:
    parents: list[Prompt]
    phrases: list[str]
    paraphrase_indices: list[int] = field(default_factory=list)  # pending, to batch the requests


@dataclass
class PhraseEditor:
    """Plum's four edits. Only a paraphrase calls a model."""

    population: Population
    deleted_phrases: list[str] = field(default_factory=list)
    tabu_phrases: list[str] = field(default_factory=list)

    def split_phrases(self, prompt: Prompt) -> PhraseSequence:
        """Returns the phrases of the current section of `prompt`."""
        text = self.population.operators.get_text(prompt)
        return PhraseSequence([prompt], _PHRASE.findall(text + " "))

    def apply_random_edit(self, sequence: PhraseSequence) -> PhraseSequence:
        """Edits `sequence` in place, and returns it."""
        rng, phrases = self.population.search.rng, sequence.phrases
        index, other_index = rng.randrange(len(phrases)), rng.randrange(len(phrases))
        operations = ["paraphrase"]
        operations += ["delete", "swap"] if index != other_index else []
        operations += ["add"] if self.deleted_phrases else []
        match rng.choice(operations):
            case "delete":
                self.deleted_phrases.append(phrases.pop(index))
            case "swap":
                phrases[index], phrases[other_index] = phrases[other_index], phrases[index]
            case "add":
                phrases.insert(index, rng.choice(self.deleted_phrases))
            case _:
                sequence.paraphrase_indices.append(index)
        return sequence

    async def evaluate_sequences(self, sequences: Sequence[PhraseSequence]) -> list[Prompt]:
        """Applies the pending paraphrases of `sequences`, and returns the scored children."""
        operators = self.population.operators
        pending = [(item.phrases, index) for item in sequences for index in item.paraphrase_indices]
        fields = {"phrase": "the reworded phrase"}
        requests = [
            operators.build_request("rephrase", fields, phrase=phrases[index])
            for phrases, index in pending
        ]
        answers = await self.population.search.teacher.send_requests(requests)
        for (phrases, index), answer in zip(pending, answers, strict=True):
            if answer:
                phrases[index] = f"{answer['phrase']} "
        children = [
            operators.propose_child("".join(sequence.phrases), "phrase edit", sequence.parents)
            for sequence in sequences
        ]
        return await self.population.evaluate_fitness(children)

    async def generate_neighbours(self, prompt: Prompt) -> list[Prompt]:
        """Returns scored prompts that are one edit from `prompt`, fittest first."""
        sequences = [
            self.apply_random_edit(self.split_phrases(prompt)) for _ in range(self.population.size)
        ]
        return self.population.sort_by_fitness(await self.evaluate_sequences(sequences))


@dataclass(frozen=True)
class Plum:
    """Repeats one metaheuristic's step, which takes the editor and the epoch index."""

    run_step: Callable[[PhraseEditor, int], Awaitable[None]]

    async def __call__(self, search: Search) -> None:
        editor, epochs_without_improvement = None, 0

        async def run_epoch(population: Population, epoch_index: int) -> bool:
            nonlocal editor, epochs_without_improvement
            editor, previous_elite = editor or PhraseEditor(population), population.elite
            await self.run_step(editor, epoch_index)
            is_improvement = population.elite is not previous_elite
            epochs_without_improvement = 0 if is_improvement else epochs_without_improvement + 1
            return epochs_without_improvement >= MAX_EPOCHS_WITHOUT_IMPROVEMENT

        await evolve_population(search, run_epoch, SCHEDULE, seed_with_paraphrases=False)


async def run_hill_climbing_step(editor: PhraseEditor, _: int) -> None:
    """Moves to the best neighbour if it is fitter."""
    population = editor.population
    [current] = population.members
    neighbours = await editor.generate_neighbours(current)
    population.members = population.sort_by_fitness([current, *neighbours])[:1]


async def run_annealing_step(editor: PhraseEditor, epoch_index: int) -> None:
    """Moves to the best neighbour by the Metropolis criterion, cooling with `epoch_index`."""
    population = editor.population
    [current] = population.members
    temperature = 10 * math.exp(-epoch_index / 5)  # in percentage points, as published
    if neighbours := await editor.generate_neighbours(current):
        gain = 100 * (population.scores[neighbours[0]] - population.scores[current])
        if population.search.rng.random() < math.exp(min(0, gain) / temperature):
            population.members = neighbours[:1]


async def run_tabu_search_step(editor: PhraseEditor, _: int) -> None:
    """No prompt is proposed twice, so the tabu list contains recently changed phrases."""
    population = editor.population
    [current], rng = population.members, population.search.rng
    current_phrases = set(editor.split_phrases(current).phrases)
    for neighbour in await editor.generate_neighbours(current):
        changed_phrases = current_phrases ^ set(editor.split_phrases(neighbour).phrases)
        if changed_phrases.isdisjoint(editor.tabu_phrases) or rng.random() < TABU_ADMISSION_RATE:
            editor.tabu_phrases = [*editor.tabu_phrases, *sorted(changed_phrases)][-TABU_LENGTH:]
            population.members = [neighbour]
            return


async def run_mutation_ga_step(editor: PhraseEditor, _: int) -> None:
    """Adds the best neighbour of a tournament's winner to the population."""
    population = editor.population
    parent = population.members[run_tournament(population.fitness, 5, population.search.rng)]
    population.members += (await editor.generate_neighbours(parent))[:1]


async def run_crossover_ga_step(editor: PhraseEditor, _: int) -> None:
    """Applies one-point crossover and mutation to pairs of tournament winners."""
    population = editor.population
    rng, children = population.search.rng, []
    for _ in range(population.size):
        first, second = (
            editor.split_phrases(population.members[run_tournament(population.fitness, 2, rng)])
            for _ in range(2)
        )
        point = rng.randint(1, len(first.phrases))
        phrases = first.phrases[:point] + second.phrases[point:]
        child = PhraseSequence(first.parents + second.parents, phrases)
        if first.parents == second.parents or rng.random() < MUTATION_RATE:
            editor.apply_random_edit(child)
        children.append(child)
    population.retain_fittest_members(await editor.evaluate_sequences(children))


async def run_harmony_search_step(editor: PhraseEditor, _: int) -> None:
    """Takes each segment from a random member: unchanged, paraphrased or randomly edited."""
    population = editor.population
    rng, harmonies = population.search.rng, []
    for _ in range(population.size):
        harmony = PhraseSequence([], [])
        for index in range(SEGMENT_COUNT):
            segment = editor.split_phrases(rng.choice(population.members))
            start, stop = (n * len(segment.phrases) // SEGMENT_COUNT for n in (index, index + 1))
            segment.phrases = segment.phrases[start:stop]
            if segment.phrases and rng.random() >= MEMORY_RATE:
                editor.apply_random_edit(segment)
            elif segment.phrases and rng.random() < PITCH_RATE:
                segment.paraphrase_indices.append(0)
            offset = len(harmony.phrases)
            harmony.paraphrase_indices += [offset + i for i in segment.paraphrase_indices]
            harmony.phrases += segment.phrases
            harmony.parents += [p for p in segment.parents if p not in harmony.parents]
        harmonies.append(harmony)
    population.retain_fittest_members(await editor.evaluate_sequences(harmonies))
