"""EvoPrompt: a genetic algorithm and differential evolution, with the teacher as the operator."""

from strop.search.context import Search
from strop.search.evolution.population import Population, evolve_population
from strop.search.evolution.schedule import Schedule
from strop.search.evolution.selection import compute_roulette_weights, sample_indices
from strop.search.evolution.variation import Offspring

SCHEDULE = Schedule(epochs=10)


async def run_genetic_algorithm(search: Search) -> None:
    """Runs EvoPrompt (GA) on `search`."""
    await evolve_population(search, _run_genetic_epoch, SCHEDULE)


async def run_differential_evolution(search: Search) -> None:
    """Runs EvoPrompt (DE) on `search`."""
    await evolve_population(search, _run_differential_epoch, SCHEDULE)


async def _run_genetic_epoch(population: Population, _: int) -> None:
    operators, rng = population.operators, population.search.rng
    weights, offspring = compute_roulette_weights(population.fitness), []
    for _ in range(population.size):
        parents = [population.members[index] for index in sample_indices(weights, 2, rng)]
        texts = {"first": operators.get_text(parents[0]), "second": operators.get_text(parents[-1])}
        offspring.append(Offspring("cross_and_mutate", parents, texts))
    children = await operators.generate_children(offspring)
    population.retain_fittest_members(await population.evaluate_fitness(children))


async def _run_differential_epoch(population: Population, _: int) -> None:
    operators, members, rng = population.operators, population.members, population.search.rng
    offspring = []
    for target in members:
        donors = [member for member in members if member is not target] or [target]
        first, second = rng.sample(donors, 2) if len(donors) > 1 else donors * 2
        parents = {"target": target, "first": first, "second": second, "best": population.elite}
        texts = {role: operators.get_text(parent) for role, parent in parents.items()}
        offspring.append(Offspring("differential", list(dict.fromkeys(parents.values())), texts))
    children = await operators.generate_children(offspring)
    feasible = await population.evaluate_fitness(children)
    population.members = [
        population.sort_by_fitness([target, child])[0] if child and child in feasible else target
        for target, child in zip(members, children, strict=True)
    ]
