"""Optimizes the named texts of a system that runs and scores itself."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import strop


def get_component_texts(
    get_prompt: Callable[[str], strop.Prompt], names: Iterable[str]
) -> dict[str, str]:
    """Returns the text of `get_prompt(name)` for each of `names`."""
    return {name: get_prompt(name).text for name in names}


@dataclass(frozen=True)
class ExternalSystem:
    # Runs the texts on an item, and gives its output, score and feedback.
    run_item: Callable[[dict[str, str], Any], tuple[str, float, str]]
    convert_item: Callable[
        [Any], dict[str, Any]
    ]  # an item's `input`, and its `target` if it has one

    def optimize(
        self,
        texts: Mapping[str, str],
        train: Sequence[Any],
        val: Sequence[Any] | None,
        options: Mapping[str, Any],
    ) -> strop.Result:
        """Returns the result of optimizing `texts` on the items `train` and `val`, with `options`.

        The test split is drawn from `train`. An `out` directory that contains a run is resumed.
        """
        items = [*train, *(val or ())]
        rows = [{"item id": str(n), **self.convert_item(item)} for n, item in enumerate(items)]

        def run_program(row: Mapping[str, Any], run: strop.ProgramRun) -> str:
            output, score, feedback = self.run_item(
                get_component_texts(run.prompt, texts), items[int(row["item id"])]
            )
            run.score(score, feedback)
            return output

        if options.get("out") and Path(options["out"], "run.json").exists():
            resume_options = {name: value for name, value in options.items() if name != "out"}
            return strop.resume(options["out"], program=run_program, **resume_options)
        return strop.optimize(
            dict(texts),
            rows[: len(train)],
            val=rows[len(train) :] or None,
            input="input",
            program=run_program,
            metric="program",
            template="verbatim",
            **options,
        )
