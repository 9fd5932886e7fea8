"""SPELL: the teacher reads parents with their scores, and generates a child."""

from strop.search.context import Search
from strop.search.evolution.population import Population, evolve_population
from strop.search.evolution.schedule import Schedule
from strop.search.evolution.selection import compute_softmax_weights, sample_indices
from strop.search.evolution.variation import Offspring

SCHEDULE = Schedule(epochs=10)
TEMPERATURE = 1


async def run_spell(search: Search) -> None:
    """Runs SPELL on `search`."""
    await evolve_population(search, _run_epoch, SCHEDULE)


async def _run_epoch(population: Population, _: int) -> None:
    operators, members, scores = population.operators, population.members, population.scores
    rng, offspring = population.search.rng, []
    weights = compute_softmax_weights(population.fitness, TEMPERATURE)
    for child_index in range(population.size):
        parent_count = 1 + child_index % 2
        parents = [members[index] for index in sample_indices(weights, parent_count, rng)]
        scored_texts = [(operators.get_text(parent), scores[parent]) for parent in parents]
        offspring.append(Offspring("scored", parents, {"parents": scored_texts}))
    children = await population.evaluate_fitness(await operators.generate_children(offspring))

    elite, *others = population.sort_by_fitness(members + children)
    weights = compute_softmax_weights([scores[prompt] for prompt in others], TEMPERATURE)
    survivors = [others[index] for index in sample_indices(weights, population.size - 1, rng)]
    population.members = [elite, *survivors]
