"""Formats a `labels` event: what the teacher labelled, and where its labellings disagreed."""

from strop.base.events import AnyEvent
from strop.base.text import format_count
from strop.datasets.table import format_row_numbers


def format_labeling_summary(event: AnyEvent) -> str:
    """Returns the counts of labelled and disputed rows in `event`."""
    return (
        f"The teacher labelled {format_count(event['labeled'], 'row')}, and its labellings "
        f"disagreed on {event['disagreements']:,}."
    )


def format_policy_questions(event: AnyEvent) -> list[str]:
    """Returns each of the teacher's questions in `event`, with its rows."""
    return [
        f"{entry['question']} ({format_row_numbers(entry['rows'])})" for entry in event["questions"]
    ]
