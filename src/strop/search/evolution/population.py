"""The population and the epoch loop that every evolutionary strategy runs on."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field

from strop.base.errors import BudgetExceededError
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.constraints import find_trace_violations
from strop.search.context import Search
from strop.search.evolution.schedule import Schedule
from strop.search.evolution.variation import VariationOperators


@dataclass
class Population:
    search: Search
    operators: VariationOperators
    size: int
    fitness_examples: list[Example]
    reserved_rollouts: int  # for validating the finalists
    members: list[Prompt] = field(default_factory=list)
    scores: dict[Prompt, float] = field(default_factory=dict)  # the fitness of each scored prompt
    lineage: list[Prompt] = field(default_factory=list)  # each elite so far, in order

    @property
    def elite(self) -> Prompt:
        """The fittest prompt of any epoch so far."""
        return self.sort_by_fitness(self.scores)[0]

    @property
    def fitness(self) -> list[float]:
        return [self.scores[member] for member in self.members]

    def sort_by_fitness(self, prompts: Iterable[Prompt]) -> list[Prompt]:
        """Returns the distinct `prompts`, fittest first, and then shortest first."""
        return sorted(dict.fromkeys(prompts), key=lambda p: (-self.scores[p], p.tokens))

    def retain_fittest_members(self, children: Sequence[Prompt]) -> None:
        """Truncation selection over the members and their scored `children`."""
        self.members = self.sort_by_fitness([*self.members, *children])[: self.size]

    async def evaluate_fitness(self, children: Sequence[Prompt | None]) -> list[Prompt]:
        """Scores `children`, skipping None, and returns those that satisfy the constraints.

        Raises BudgetExceededError if that would use the reserved rollouts.
        """
        search, examples = self.search, self.fitness_examples
        prompts = [child for child in children if child]
        available_rollouts = search.remaining - self.reserved_rollouts
        if search.count_required_rollouts(prompts, examples) > available_rollouts:
            raise BudgetExceededError("The search has used its share of the budget.")
        baselines = [search.original] if search.constraints else []
        # One example runs first, to warm the provider's prompt cache for each new prompt.
        await search.evaluate([p for p in prompts if p is not search.best], examples[:1])
        traces = await search.evaluate([*baselines, *prompts], examples)
        for child, child_traces in zip(prompts, traces[len(baselines) :], strict=True):
            violations = find_trace_violations(search.constraints, traces[0], child_traces)
            if violations and child is not search.best:
                search.history.record_rejection(child, search.best, "; ".join(violations))
            else:
                self.scores[child] = search.compute_total_score(child_traces)
                fitness = search.metric.sign * self.scores[child]
                search.events.emit({"kind": "fitness", "id": child.id, "score": fitness})
        return [child for child in prompts if child in self.scores]

    async def validate_fittest_members(self, count: int) -> None:
        """Validates up to `count` of the elite and the members, as far as the budget allows."""
        search, fittest = self.search, self.sort_by_fitness([self.elite, *self.members])
        finalists = [prompt for prompt in fittest if prompt is not search.best][:count]
        while finalists and (
            search.count_required_rollouts([search.best, *finalists], search.val) > search.remaining
        ):
            finalists.pop()
        await search.gate(finalists)

    def emit_epoch(self, epoch_index: int) -> None:
        """Emits the members and the elite at the end of the epoch `epoch_index`."""
        self.search.events.emit(
            {
                "kind": "epoch",
                "number": epoch_index + 1,
                "members": [member.id for member in self.members],
                "elite": self.elite.id,
            }
        )


async def evolve_population(
    search: Search,
    run_epoch: Callable[[Population, int], Awaitable[bool | None]],
    schedule: Schedule,
    *,
    seed_with_paraphrases: bool = True,
) -> None:
    """Calls `run_epoch` on `schedule` until it returns True, and validates the fittest prompts.

    The first population is the best prompt, and its paraphrases if `seed_with_paraphrases`.
    """
    size, epoch_count, example_count, finalist_count = schedule.override_epochs(
        search.settings.rounds
    ).fit_to_budget(search.remaining, len(search.train), len(search.val))
    search.events.emit(
        {"kind": "population", "size": size, "epochs": epoch_count, "rows": example_count}
    )
    operators = await VariationOperators.from_search(search)
    population = Population(
        search, operators, size, search.train[:example_count], finalist_count * len(search.val)
    )
    population.members = await population.evaluate_fitness([search.best])
    with contextlib.suppress(BudgetExceededError):
        if seed_with_paraphrases:
            paraphrases = await operators.generate_paraphrases(size - 1)
            population.members += await population.evaluate_fitness(paraphrases)
        for epoch_index in range(epoch_count):
            if population.elite not in population.lineage:
                population.lineage.append(population.elite)
            operators.select_section(epoch_index)
            has_converged = await run_epoch(population, epoch_index)
            population.emit_epoch(epoch_index)
            if has_converged:
                break
            has_new_elite = population.elite not in population.lineage
            if has_new_elite and search.budgeted_evaluator.is_interruptible:
                await population.validate_fittest_members(1)
    await population.validate_fittest_members(finalist_count)
