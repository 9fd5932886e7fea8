"""Keeps the examples on which a judge was aligned out of a test that it grades."""

from strop.base.errors import StropError
from strop.datasets.table import format_row_numbers
from strop.tasks.task import Task

MIN_TEST_EXAMPLES = 6  # with fewer, no gain can be significant


def find_judge_training_groups(task: Task) -> set[int]:
    """Returns the groups of examples in `task` on which its judge was aligned.

    Raises `StropError` if the test split has one of them, or too few other examples remain.
    """
    if not task.judge:
        return set()
    groups = {
        example.group for example in task.examples if task.judge.is_alignment_example(example)
    }
    if row_numbers := [example.number for example in task.splits.test if example.group in groups]:
        raise StropError(
            f"The judge was aligned on test {format_row_numbers(row_numbers)}, so its grades there "
            "are biased. Remove them, or omit --test."
        )
    unseen_count = sum(example.group not in groups for example in task.examples)
    if not task.splits.test and unseen_count < MIN_TEST_EXAMPLES:
        raise StropError(
            f"The judge was aligned on nearly all of these rows: {unseen_count} remain, and a test "
            f"needs at least {MIN_TEST_EXAMPLES}. Add rows that it has not seen. They need no "
            "rating."
        )
    return groups
