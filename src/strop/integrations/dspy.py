"""A DSPy optimizer that tunes a program's instructions with Strop."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import strop
from strop.base.concurrency import call_blocking_function
from strop.base.errors import import_extra
from strop.integrations.external_system import ExternalSystem, get_component_texts

dspy = import_extra("dspy", "dspy")


class StropOptimizer(dspy.teleprompt.Teleprompter):  # type: ignore[misc,name-defined]
    """`options` are those of `strop.optimize`. The budget counts rollouts of the program."""

    def __init__(self, metric: Callable[..., Any], **options: Any) -> None:
        super().__init__()
        self.metric, self.options = metric, options
        self.result: strop.Result | None = None

    def compile(
        self,
        student: Any,
        *,
        trainset: Sequence[Any],
        teacher: Any = None,
        valset: Sequence[Any] | None = None,
    ) -> Any:
        """Returns a copy of `student` with tuned instructions, and stores the run in `self.result`.

        The test split is drawn from `trainset`, and `valset` replaces the validation split. DSPy's
        `teacher` is a program: its LM writes the edits, unless the options name a model. Raises
        what `strop.optimize` raises.
        """
        texts = {name: p.signature.instructions for name, p in student.named_predictors()}
        metric = _bind_metric_arguments(self.metric)

        @functools.lru_cache(maxsize=16)
        def build_program(*instructions: tuple[str, str]) -> Any:
            return _copy_with_instructions(student, dict(instructions))

        def run_example(candidate: dict[str, str], example: Any) -> tuple[str, float, str]:
            try:
                prediction = build_program(*candidate.items())(**example.inputs())
            except dspy.utils.exceptions.AdapterParseError as error:
                return str(error.lm_response), 0.0, "The reply is not in the required form."
            except dspy.utils.exceptions.ContextWindowExceededError:
                return "", 0.0, "The request does not fit the model's context."
            return _format_fields(prediction), *_parse_metric_result(metric(example, prediction))

        def convert_example(example: Any) -> dict[str, Any]:
            labels = _format_fields(example.labels())
            return {
                "input": _format_fields(example.inputs()),
                **({"target": labels} if labels else {}),
            }

        lm = _find_last_lm(
            *(teacher if isinstance(teacher, list) else [teacher] * bool(teacher)), student
        )
        options = {"teacher": lm and _wrap_lm(lm), **self.options}
        self.result = ExternalSystem(run_example, convert_example).optimize(
            texts, trainset, valset, options
        )
        tuned = _copy_with_instructions(
            student, get_component_texts(self.result.prompt.stage, texts)
        )
        tuned._compiled = True
        return tuned


def _bind_metric_arguments(metric: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """The metric as a function of an example and a prediction.

    Any other argument that it needs is None, as when DSPy scores a whole program.
    """
    parameters = inspect.signature(metric).parameters.values()
    required = [p for p in parameters if p.default is p.empty]
    extra_arguments = [
        None for p in required if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ][2:]
    keywords = {p.name: None for p in required if p.kind is p.KEYWORD_ONLY}
    return lambda example, prediction: call_blocking_function(
        functools.partial(metric, example, prediction, *extra_arguments, **keywords)
    )


def _parse_metric_result(result: Any) -> tuple[float, str]:
    """Reads a metric's result: a number, a bool, or a prediction or dict that has a `score`."""
    if isinstance(result, Mapping | dspy.Prediction):
        return float(result["score"]), str(result.get("feedback") or "")
    return float(result or 0), ""


def _find_last_lm(*programs: Any) -> Any:
    """The LM of the last predictor in the first program that names one, or else DSPy's default."""
    lms = (p.lm for program in programs for p in reversed(program.predictors()) if p.lm)
    return next(lms, dspy.settings.lm)


def _copy_with_instructions(program: Any, texts: Mapping[str, str]) -> Any:
    copy = program.deepcopy()
    for name, predictor in copy.named_predictors():
        predictor.signature = predictor.signature.with_instructions(texts[name])
    return copy


def _format_fields(record: Any) -> str:
    return "\n".join(f"{name}: {value}" for name, value in record.items())


def _wrap_lm(lm: Any) -> Callable[[Any], str]:
    def call_teacher(messages: Any) -> str:
        [response] = lm(messages[-1]["content"], cache=False)  # equal requests are separate samples
        return str(response["text"] if isinstance(response, dict) else response)

    return call_teacher
