"""PromptBreeder: binary tournaments, in which the mutation prompts evolve too."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from strop.base.text import compute_jaccard_similarity, extract_vocabulary
from strop.candidates.prompt import Prompt
from strop.search.context import Search
from strop.search.demos import add_demos, iter_bootstrapped_demos
from strop.search.evolution.population import Population, evolve_population
from strop.search.evolution.schedule import Schedule
from strop.search.evolution.selection import compute_roulette_weights, sample_indices
from strop.search.evolution.variation import Offspring

SCHEDULE = Schedule(epochs=20)
CROSSOVER_RATE = SHUFFLE_RATE = 0.1
CONTEXT_SIZE = 3
MAX_SIMILARITY = 0.9  # between two prompts that are shown together

THINKING_STYLES = (
    "Think about what a careless reader would get wrong.",
    "Break the problem into small steps.",
    "Work backwards from what a perfect answer looks like.",
    "Ask what an expert in the field would check first.",
    "Look for the simplest rule that covers most cases.",
    "Consider the rare and the borderline cases.",
)
MUTATION_PROMPTS = (
    "Make it more specific.",
    "Say it in fewer words.",
    "Add a hint that helps with the hard cases.",
    "State the form of the answer plainly.",
    "Explain it as if to a new colleague.",
    "Approach it from an unusual angle.",
)


class Mutation(StrEnum):
    ZERO_ORDER = "zero order"
    FIRST_ORDER = "first order"
    DISTRIBUTION = "distribution"
    RANKED_DISTRIBUTION = "ranked distribution"
    LINEAGE = "lineage"
    ZERO_ORDER_HYPERMUTATION = "zero-order hypermutation"
    FIRST_ORDER_HYPERMUTATION = "first-order hypermutation"
    LAMARCKIAN = "Lamarckian"


async def run_promptbreeder(search: Search) -> None:
    """Runs PromptBreeder on `search`."""
    await evolve_population(search, Breeder(search).run_epoch, SCHEDULE)


@dataclass
class Breeder:
    search: Search
    mutation_prompts: dict[Prompt, str] = field(default_factory=dict)  # by member

    async def run_epoch(self, population: Population, _: int) -> None:
        """Pairs the members of `population`, and replaces each loser with the winner's mutant."""
        rng, members = self.search.rng, population.members
        shuffled = rng.sample(members, len(members))
        tournaments = [
            population.sort_by_fitness(shuffled[index : index + 2])
            for index in range(0, max(1, len(shuffled) - 1), 2)
        ]
        winners = [tournament[0] for tournament in tournaments]
        mutations = [rng.choice(list(Mutation)) for _ in winners]
        mutation_prompts = await self._evolve_mutation_prompts(population, winners, mutations)
        offspring = [
            self._build_offspring(population, *unit)
            for unit in zip(winners, mutations, mutation_prompts, strict=True)
        ]
        children = await population.operators.generate_children(offspring)
        children = [child and self._recombine_child(population, child) for child in children]
        feasible = await population.evaluate_fitness(children)
        for tournament, child, text in zip(tournaments, children, mutation_prompts, strict=True):
            if child and child in feasible:
                self.mutation_prompts[child] = text
                if len(members) >= population.size:
                    members.remove(tournament[-1])
                members.append(child)

    async def _evolve_mutation_prompts(
        self, population: Population, winners: list[Prompt], mutations: list[Mutation]
    ) -> list[str]:
        """Returns each winner's mutation prompt, rewritten under a hypermutation."""
        rng = self.search.rng
        texts = [self.mutation_prompts.setdefault(w, rng.choice(MUTATION_PROMPTS)) for w in winners]
        requests = {
            index: population.operators.build_request(
                "hypermutate",
                {"advice": "the advice, in under 20 words"},
                advice=texts[index] if mutation is Mutation.FIRST_ORDER_HYPERMUTATION else "",
                style=rng.choice(THINKING_STYLES),
            )
            for index, mutation in enumerate(mutations)
            if mutation in (Mutation.ZERO_ORDER_HYPERMUTATION, Mutation.FIRST_ORDER_HYPERMUTATION)
        }
        answers = await self.search.teacher.send_requests(list(requests.values()))
        for index, answer in zip(requests, answers, strict=True):
            if answer:
                texts[index] = answer["advice"]
        return texts

    def _build_offspring(
        self, population: Population, winner: Prompt, mutation: Mutation, mutation_prompt: str
    ) -> Offspring:
        rng, get_text = self.search.rng, population.operators.get_text
        style = rng.choice(THINKING_STYLES)
        ranked_members = population.sort_by_fitness(population.members)
        texts = _remove_near_duplicates(list(map(get_text, ranked_members)))
        lineage = list(map(get_text, population.lineage))
        series = {
            Mutation.DISTRIBUTION: ("Some prompts for it:", rng.sample(texts, len(texts))),
            Mutation.RANKED_DISTRIBUTION: ("Prompts for it, from worst to best:", texts[::-1]),
            Mutation.LINEAGE: ("The best prompt at each time, in order:", lineage),
        }
        traces = self.search.get_cached_traces(winner, population.fitness_examples)
        passing_traces = [trace for trace in traces if self.search.metric.is_passing(trace.score)]
        if mutation in series:
            heading, texts = series[mutation]
            offspring = Offspring("continue_series", [winner], {"heading": heading, "texts": texts})
        elif mutation is Mutation.ZERO_ORDER:
            offspring = Offspring("from_task", [winner], {"style": style})
        elif mutation is Mutation.LAMARCKIAN and passing_traces:
            offspring = Offspring("induce", [winner], {"traces": passing_traces[:CONTEXT_SIZE]})
        else:
            advice = f"{mutation_prompt} {style}"
            offspring = Offspring("mutate", [winner], {"text": get_text(winner), "advice": advice})
        return replace(offspring, rationale={"reason": f"Mutation: {mutation}."})

    def _recombine_child(self, population: Population, child: Prompt) -> Prompt:
        """Applies prompt crossover and context shuffling to `child`, each at its rate."""
        search, rng = self.search, self.search.rng
        if rng.random() < CROSSOVER_RATE:
            [donor_index] = sample_indices(compute_roulette_weights(population.fitness), 1, rng)
            donor, name = population.members[donor_index], rng.choice(child.editable).name
            recombined = child.rewrite(name, donor.section(name).body)
            child = search.propose(recombined, "crossover", [child, donor]) or child
        uses_row_demos = search.settings.allow_demos and search.settings.allow_row_demos
        if rng.random() < SHUFFLE_RATE and uses_row_demos and child.supports_demos:
            examples = population.fitness_examples
            demos = list(iter_bootstrapped_demos(search, population.elite, examples))
            context = rng.sample(demos, min(CONTEXT_SIZE, len(demos)))
            shuffled = add_demos(search, child.replace_demos(()), context)
            child = search.propose(shuffled, "context shuffling", [child]) or child
        return child


def _remove_near_duplicates(texts: list[str]) -> list[str]:
    vocabularies: dict[str, set[str]] = {}
    for text in texts:
        vocabulary = extract_vocabulary(text)
        similarities = (compute_jaccard_similarity(vocabulary, v) for v in vocabularies.values())
        if all(similarity < MAX_SIMILARITY for similarity in similarities):
            vocabularies[text] = vocabulary
    return list(vocabularies)
