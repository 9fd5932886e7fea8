"""ReflectivePrompt: evolution guided by short-term and long-term reflection."""

from strop.search.context import Search
from strop.search.evolution.population import Population, evolve_population
from strop.search.evolution.schedule import Schedule
from strop.search.evolution.selection import select_parent_pair, select_survivors
from strop.search.evolution.variation import Offspring

SCHEDULE = Schedule(epochs=5, children_per_member=2)


async def run_reflective_prompt(search: Search) -> None:
    """Runs ReflectivePrompt on `search`."""
    memory = ""

    async def run_epoch(population: Population, _: int) -> None:
        nonlocal memory
        operators, members, size = population.operators, population.members, population.size
        get_text = operators.get_text

        # Parent selection, with elitism
        if population.elite not in members:
            members.append(population.elite)
        indices = (select_parent_pair(population.fitness, search.rng) for _ in range(size))
        pairs = [(members[better], members[worse]) for better, worse in filter(None, indices)]

        # Short-term reflection, crossover and long-term reflection
        hints = await operators.generate_hints(pairs)
        crossovers = [
            Offspring(
                "crossover",
                [better, worse],
                {"better": get_text(better), "worse": get_text(worse), "hint": hint},
                {"reason": hint},
            )
            for (better, worse), hint in zip(pairs, hints, strict=True)
        ]
        unscored, memory = await operators.generate_children_and_memory(crossovers, memory, hints)
        children = await population.evaluate_fitness(unscored)

        # Elitist mutation
        elite = population.elite
        mutation = Offspring("mutate", [elite], {"text": get_text(elite), "advice": memory})
        unscored = await operators.generate_children([mutation] * size)
        mutants = await population.evaluate_fitness(unscored)

        # Survivor selection
        pool = members + children + mutants
        fitness = [population.scores[prompt] for prompt in pool]
        population.members = [pool[index] for index in select_survivors(fitness, size, search.rng)]

    await evolve_population(search, run_epoch, SCHEDULE)
