"""The strategies, with one module per paper. Each is an async function of a `Search`."""

from strop.search.context import Strategy
from strop.search.evolution.schedule import Schedule
from strop.search.strategies import (
    auto,
    contrastive,
    evoprompt,
    plum,
    promptbreeder,
    reflective,
    spell,
)

STRATEGIES: dict[str, Strategy] = {
    "auto": auto.Auto(),
    "contrastive": contrastive.run_contrastive_reflection,
    "reflective": reflective.run_reflective_prompt,
    "evoprompt-ga": evoprompt.run_genetic_algorithm,
    "evoprompt-de": evoprompt.run_differential_evolution,
    "spell": spell.run_spell,
    "plum": plum.Plum(plum.run_hill_climbing_step),
    "plum-annealing": plum.Plum(plum.run_annealing_step),
    "plum-ga": plum.Plum(plum.run_mutation_ga_step),
    "plum-crossover": plum.Plum(plum.run_crossover_ga_step),
    "plum-tabu": plum.Plum(plum.run_tabu_search_step),
    "plum-harmony": plum.Plum(plum.run_harmony_search_step),
    "promptbreeder": promptbreeder.run_promptbreeder,
}

# The schedules of the evolutionary strategies, from which a plan derives the population size.
SCHEDULES: dict[str, Schedule] = {
    "reflective": reflective.SCHEDULE,
    "evoprompt-ga": evoprompt.SCHEDULE,
    "evoprompt-de": evoprompt.SCHEDULE,
    "spell": spell.SCHEDULE,
    "promptbreeder": promptbreeder.SCHEDULE,
    **{name: plum.SCHEDULE for name in STRATEGIES if name.startswith("plum")},
}
