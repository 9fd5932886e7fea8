"""Fits the population size and the number of epochs to a budget."""

from dataclasses import dataclass
from typing import NamedTuple

MAX_POPULATION_SIZE = 10
# Below these, selection has too few alternatives, and mostly follows sampling noise.
MIN_POPULATION_SIZE, MIN_EPOCHS, MIN_FITNESS_EXAMPLES = 6, 4, 20
FALLBACK_POPULATION_SIZE, FALLBACK_EPOCHS = 3, 3  # the limits for a budget too small for those
MAX_FINALISTS = 4  # the elite, and the best three


class PopulationConfig(NamedTuple):
    size: int
    epochs: int
    example_count: int  # the number of training examples that measure fitness
    finalist_count: int


@dataclass(frozen=True)
class Schedule:
    """A strategy's published number of epochs, and the children that it scores in each."""

    epochs: int
    children_per_member: int = 1

    def override_epochs(self, epochs: int | None) -> Schedule:
        """Returns this schedule with `epochs`, unless that is None."""
        return Schedule(epochs or self.epochs, self.children_per_member)

    def fit_to_budget(
        self, rollout_budget: int, train_size: int, validation_size: int
    ) -> PopulationConfig:
        """Returns the largest configuration within `rollout_budget`, for splits of these sizes.

        It reduces the epochs first, and then the population.
        """
        finalist_count = max(1, min(MAX_FINALISTS, rollout_budget // (4 * validation_size)))
        fitness_budget = rollout_budget - finalist_count * validation_size
        min_epochs, fallback_epochs = (min(self.epochs, n) for n in (MIN_EPOCHS, FALLBACK_EPOCHS))
        sizes = range(MAX_POPULATION_SIZE, MIN_POPULATION_SIZE - 1, -1)
        fallback_sizes = range(MIN_POPULATION_SIZE, FALLBACK_POPULATION_SIZE - 1, -1)
        for size, epochs in (
            *((MAX_POPULATION_SIZE, epochs) for epochs in range(self.epochs, min_epochs, -1)),
            *((size, min_epochs) for size in sizes),
            *((size, fallback_epochs) for size in fallback_sizes),
        ):
            prompt_count = size * (1 + self.children_per_member * epochs)
            example_count = min(train_size, fitness_budget // prompt_count)
            if example_count >= min(train_size, MIN_FITNESS_EXAMPLES):
                break
        return PopulationConfig(size, epochs, max(1, example_count), finalist_count)

    def can_evolve(self, config: PopulationConfig) -> bool:
        """Whether `config` is large enough for selection to work."""
        return config.size >= MIN_POPULATION_SIZE and config.epochs >= min(self.epochs, MIN_EPOCHS)
