"""A task: the prompts, the data and the options, bound to each other."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from strop.base.errors import StropError
from strop.base.options import Options
from strop.candidates.prompt import Prompt
from strop.candidates.render_check import check_rendering
from strop.candidates.tools import Tool
from strop.chat.images import Images, index_images_by_name
from strop.datasets.columns import Columns
from strop.datasets.examples import Example
from strop.datasets.splits import Splits
from strop.datasets.table import DataTable
from strop.evaluation.constraints import Constraint, find_trace_violations, parse_constraint
from strop.evaluation.judges.judge import Judge
from strop.evaluation.judges.rubric import Rubric, get_rubric
from strop.evaluation.systems.base import System
from strop.evaluation.systems.registry import select_system
from strop.evaluation.trace import Trace
from strop.metrics.custom import SELF_SCORED, is_builtin
from strop.metrics.registry import build_builtin_metric
from strop.metrics.score import Metric
from strop.models.roles import STUDENT
from strop.prompt_files.source_file import SourceFile
from strop.prompt_files.source_files import SourceFiles
from strop.schemas.run import StoredLineage
from strop.tasks.extensions import list_extensions
from strop.tasks.extensions.base import TaskExtension

DEFAULT_MARGIN = 0.02
MAX_CONSTRAINT_CHECK_EXAMPLES = 200
CRITERIA_PREFIX = "rubric:"  # of a metric whose criteria a model applies


@dataclass(frozen=True)
class Task:
    options: Options  # with the metric and the student's parameters resolved
    prompts: list[Prompt]
    columns: Columns
    splits: Splits  # until it is split, all of the data file is in `train`
    files: SourceFiles = field(default_factory=SourceFiles)  # of the first prompt
    judge: Judge | None = None  # under --metric judge:PATH
    default_temperature: float | None = None  # sent where none is named; 0 in runs before 0.5
    lineage: StoredLineage | None = None  # under --from
    surplus_val: frozenset[Example] = frozenset()  # training examples from the validation pool

    @property
    def examples(self) -> list[Example]:
        return [*self.splits.train, *self.splits.val, *self.splits.test]

    @property
    def system(self) -> type[System]:
        return select_system(self.options)

    @property
    def extensions(self) -> list[TaskExtension]:
        return list_extensions(self.options, self.judge)

    @property
    def rubric(self) -> Rubric | None:
        """The rubric of the judge that this task aligns, if it aligns one."""
        return get_rubric(self.options)

    @property
    def is_model_graded(self) -> bool:
        """Whether a model grades the outputs, under `judge:` or `rubric:`."""
        return bool(self.judge) or str(self.options.metric).startswith(CRITERIA_PREFIX)

    @property
    def repeat_count(self) -> int:
        """The samples for each example."""
        return self.options.repeats or 1

    @property
    def calls_per_example(self) -> int:
        """The estimate for all samples. `Evaluator.calls_per_example` is the measured value."""
        return self.repeat_count * self.system.estimate_calls_per_example(self.prompts[0])

    @property
    def tools(self) -> list[Tool]:
        """The tools that the student is sent, whether or not they can be edited."""
        return (self.options.student_params or {}).get("tools") or self.prompts[0].tools

    @functools.cached_property
    def training_images(self) -> Images:
        return index_images_by_name(
            example.row[name] for example in self.splits.train for name in self.columns.inputs
        )

    @property
    def margin(self) -> float:
        return DEFAULT_MARGIN if self.options.margin is None else self.options.margin

    @functools.cached_property
    def unlabeled_count(self) -> int:
        """The number of examples whose target the teacher must supply."""
        return sum(not example.target for example in self.examples) if self.columns.target else 0

    @property
    def needs_labels(self) -> bool:
        """Whether no metric can be built until the teacher or the baseline model gives targets."""
        metric = self.options.metric
        lacks_column = not self.columns.target and is_builtin(metric)
        return metric is None or lacks_column or self.unlabeled_count > 0

    @property
    def prompt_files(self) -> list[SourceFile]:
        """Each FILE[:NAME] with editable text: the prompts, the tools and the schema."""
        return list(self.files.files)

    def render_files(self, candidate: Prompt) -> dict[Path, str]:
        """Returns the exact content of each of `prompt_files` under `candidate`, by resolved path.

        Raises `StropError` if a file has changed since the run began, or cannot store `candidate`.
        """
        return self.files.render_files(candidate)

    def check_rendering(self) -> None:
        """Raises `StropError` if a template fails on an example."""
        examples = self.examples
        for prompt in self.prompts:
            check_rendering(prompt, ((example.number, example.row) for example in examples))
        for extension in self.extensions:
            extension.check_rendering(examples)

    def build_metric(self, name: str) -> Metric:
        """Returns the built-in metric `name`, with this task's answer extraction.

        Raises `StropError` if `name` is unknown, or the targets are missing or do not fit it.
        """
        if not self.columns.target:
            raise StropError(f"The metric {name!r} needs a target column: pass --target.")
        for extension in self.extensions:
            if metric := extension.build_metric(name, self.examples, self.tools):
                return metric
        return build_builtin_metric(name, self.examples, self.options.extract)

    def parse_constraints(self, metric: Metric) -> list[Constraint]:
        """Returns the constraints on `metric`. Raises `StropError` if one is invalid."""
        constraints = self._parse_constraint_options(metric)
        if is_builtin(self.options.metric) and constraints and not self.needs_labels:
            # A built-in metric has its dimensions for any output, so a typo shows before any call.
            examples = self.examples[:MAX_CONSTRAINT_CHECK_EXAMPLES]
            traces = [Trace(e, "", metric.score("", e)) for e in examples]  # type: ignore[arg-type]
            find_trace_violations(constraints, traces, traces)
        return constraints

    def build_constraint_filter(self) -> Callable[[Example], bool]:
        """Returns a predicate for the examples that a constraint's filter selects."""
        constraints = self._parse_constraint_options(SELF_SCORED)
        predicates = [constraint.applies_to for constraint in constraints if constraint.applies_to]
        return lambda example: any(predicate(example) for predicate in predicates)

    def require_column(self, name: str) -> str:
        """Returns the data's spelling of the column `name`. Raises `StropError` if it has none."""
        header = DataTable("The data", list(self.splits.train[0].row), [])
        return header.require_column(name.strip())

    def _parse_constraint_options(self, metric: Metric) -> list[Constraint]:
        return [
            parse_constraint(text, metric, self.build_metric, self.require_column)
            for text in self.options.constraint
        ]


def require_student(options: Options) -> None:
    """Raises `StropError` if the system of `options` needs a student, and they name none."""
    if select_system(options).uses_student and not options.student:
        raise StropError(
            "Name the model that runs the prompt, such as --student openai/gpt-6-luna."
        )


def get_student_name(options: Options) -> str:
    """Returns the name of the model that runs the prompt under `options`.

    Raises `StropError` if the system needs a student and `options` names none.
    """
    require_student(options)
    spec = STUDENT.build_spec(options)
    return spec.name if spec else select_system(options).model_name
