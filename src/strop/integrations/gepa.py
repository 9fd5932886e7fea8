"""Runs a GEPA adapter as a Strop program."""

from collections.abc import Mapping, Sequence
from typing import Any

import strop
from strop.base.text import to_text
from strop.integrations.external_system import ExternalSystem, get_component_texts


def optimize(
    seed_candidate: Mapping[str, str],
    trainset: Sequence[Any],
    valset: Sequence[Any] | None = None,
    *,
    adapter: Any,
    **options: Any,
) -> tuple[dict[str, str], strop.Result]:
    """Returns the best candidate and the result of optimizing `seed_candidate` with `adapter`.

    The test split is drawn from `trainset`, and `valset` replaces the validation split. The
    adapter's reflective records become the feedback. Takes the `options` of `strop.optimize`, and
    raises what it raises.
    """

    def run_item(candidate: dict[str, str], item: Any) -> tuple[str, float, str]:
        batch = adapter.evaluate([item], candidate, capture_traces=True)
        records = adapter.make_reflective_dataset(candidate, batch, list(candidate))
        feedback = (
            to_text(r.get("Feedback"))
            for component_records in records.values()
            for r in component_records
        )
        return str(batch.outputs[0]), float(batch.scores[0]), " ".join(dict.fromkeys(feedback))

    def convert_item(item: Any) -> dict[str, Any]:
        has_input = isinstance(item, Mapping) and "input" in item
        return {"input": item["input"] if has_input else item}

    result = ExternalSystem(run_item, convert_item).optimize(
        seed_candidate, trainset, valset, options
    )
    return get_component_texts(result.prompt.stage, seed_candidate), result
