"""Every option, defined once: the command line, task files and the Python API all read this."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

FilePath = str | os.PathLike[str]
CodeReference = str | Callable[..., Any]  # a name, FILE.py:NAME, or the function itself
Prices = tuple[float, float] | tuple[float, float, float]

_ALL = ("optimize", "eval", "diagnose", "compare")
_ONE_PROMPT = ("optimize", "eval", "diagnose")
_SEARCH = ("optimize",)
_SLICING = ("optimize", "diagnose")

# These options are spelled as Python keywords on the command line and in task files.
KEYWORD_SPELLINGS = {"from_run": "from"}

# In `compare`, these can be given once for each student.
PER_STUDENT_OPTIONS = (
    "student",
    "student_base_url",
    "student_key_env",
    "student_headers",
    "student_params",
    "student_price",
)


@dataclass(frozen=True)
class _OptionGroup:
    """Options under one heading in the help."""

    heading: str

    def define_option(
        self,
        text: str,
        metavar: str = "",
        commands: tuple[str, ...] = _ALL,
        default: Any = None,
        kind: Any = None,
    ) -> Any:
        """Returns a field with the help `text`. `kind` is its type on the command line."""
        metadata = {"help": text, "metavar": metavar, "commands": commands, "kind": kind}
        return field(default=default, metadata={**metadata, "heading": self.heading})

    def define_flag(self, text: str, commands: tuple[str, ...] = _SEARCH) -> Any:
        """Returns a Boolean field with the help `text`, for `commands`."""
        return self.define_option(text, "", commands, False, bool)


_prompt = _OptionGroup("The prompt")
_application = _OptionGroup("An application, in any language")
_data = _OptionGroup("The data")
_models = _OptionGroup("The models")
_scoring = _OptionGroup("Scoring")
_search = _OptionGroup("The search")
_slices = _OptionGroup("Slices: the kinds of row on which a prompt fails")
_output = _OptionGroup("Output")
_servers = _OptionGroup("Servers, keys and prices")


@dataclass(frozen=True, kw_only=True)
class KeywordOptions:
    """The options besides the prompt and the data."""

    prompt_file: FilePath | Sequence[FilePath] | None = _prompt.define_option(
        "The file that contains the prompt, or FILE:NAME for one string in it. In compare, the "
        "application's file that the compared files replace.",
        "FILE[:NAME]",
        kind=list,
    )
    user_prompt_file: FilePath | None = _prompt.define_option(
        "The template of the user's message, if the prompt is the system message.", "FILE[:NAME]"
    )
    template: Literal["plain", "jinja", "format", "dollar", "percent", "verbatim"] | None = (
        _prompt.define_option(
            "The template syntax: plain, jinja, format, dollar or percent. Default: inferred.",
            "KIND",
        )
    )
    tools: Any = _prompt.define_option(
        "The student's tools, as OpenAI's JSON. Their descriptions are edited too.", "FILE"
    )
    freeze: Sequence[str] = _prompt.define_option(
        "A section that no edit may change.", "HEADING", _SEARCH, (), list
    )
    program: CodeReference | None = _prompt.define_option(
        "A function that runs several named prompts.", "FILE.py:NAME"
    )
    executor: Any = _prompt.define_option(
        "Creates an executor for the program, the command and the metric.", "FILE.py:NAME"
    )
    schema: Any = _prompt.define_option(
        "The response's JSON schema or pydantic class. Its descriptions are edited too.",
        "FILE[:NAME]",
    )

    command: str | None = _application.define_option(
        "Runs for each row, in a patched copy of the directory. The row is JSON on standard input.",
        "CMD",
    )
    serve: str | None = _application.define_option(
        "Starts an HTTP service in the copy, instead of --command. {port} is filled.", "CMD"
    )
    url: str | None = _application.define_option(
        "Where each row is POSTed, such as http://localhost:{port}/route.", "URL"
    )
    check: str | None = _application.define_option(
        "Scores a rollout by its exit code, in the directory that the rollout left.", "CMD"
    )
    directory: FilePath | None = _application.define_option(
        "The directory to copy. Default: the task file's, or the current one.", "DIR"
    )
    exclude: Sequence[FilePath] = _application.define_option(
        "A file or directory to leave out of the copy.", "PATH", default=(), kind=list
    )

    target: str | None = _data.define_option("The column of reference answers.", "COLUMN")
    input: Sequence[str] = _data.define_option(
        "A column that the model reads.", "COLUMN", default=(), kind=list
    )
    feedback: str | None = _data.define_option(
        "Human comments on logged responses. With no prompt, a judge is aligned from them.",
        "COLUMN",
        _SLICING,
    )
    group: str | None = _data.define_option(
        "Rows that share this column's value stay together.", "COLUMN"
    )
    encoding: str = _data.define_option("The data files' encoding.", "NAME", default="utf-8")
    val: Any = _data.define_option(
        "A validation file, instead of a split of the data.", "FILE", _SEARCH
    )
    examples: Any = _data.define_option("A few real inputs to imitate.", "FILE", ("generate",))
    count: int | None = _data.define_option(
        "The number of inputs to generate.", "N", ("generate",), kind=int
    )
    test: Any = _data.define_option("A test file, instead of a split of the data.", "FILE", _SEARCH)

    student: CodeReference | Sequence[CodeReference] | None = _models.define_option(
        "The model that runs the prompt, such as openai/gpt-6-luna.", "MODEL"
    )
    teacher: CodeReference | None = _models.define_option(
        "A strong model to write the edits, such as openai/gpt-6.2-sol. Default: the student.",
        "MODEL",
    )
    current: CodeReference | None = _models.define_option(
        "The model in production, if the student is to replace it.", "MODEL", _SEARCH
    )
    judge: CodeReference | None = _models.define_option(
        "The model that grades under --metric rubric: (default: the teacher) or judge:PATH "
        "(default: the model that it was aligned on).",
        "MODEL",
    )
    max_tokens: int | None = _models.define_option(
        "The student's output token limit.", "N", kind=int
    )
    student_params: Mapping[str, Any] | None = _models.define_option(
        "The student's request parameters.", "JSON", kind=dict
    )
    teacher_params: Mapping[str, Any] | None = _models.define_option(
        "The teacher's request parameters.", "JSON", kind=dict
    )
    current_params: Mapping[str, Any] | None = _models.define_option(
        "The current model's request parameters. Default: the student's.",
        "JSON",
        _SEARCH,
        kind=dict,
    )

    metric: CodeReference | None = _scoring.define_option(
        "exact, macro-f1, tool-calls, …, judge:PATH, rubric:CRITERIA or file.py:function.", "NAME"
    )
    extract: str | None = _scoring.define_option(
        "Where the answer is: a pattern, $.json.path or 'label'.", "PATTERN"
    )
    rubric: Any = _scoring.define_option("A judge's dimensions and final grade.", commands=())
    repeats: int | None = _scoring.define_option(
        "Samples for each row. Default: 1, and more in the final test of a noisy student.",
        "N",
        kind=int,
    )
    constraint: Sequence[str] = _scoring.define_option(
        "What must not regress, such as broken:0.05.", "RULE", ("optimize", "compare"), (), list
    )
    fail_under: float | None = _scoring.define_option(
        "Exit with 1 if the score is worse than this.", "X", ("eval",), kind=float
    )
    margin: float | None = _scoring.define_option(
        "The non-inferiority margin. Default: 0.02 for a cheaper prompt or a model migration.",
        "X",
        ("optimize", "compare"),
        kind=float,
    )

    goal: str = _search.define_option(
        "better, or cheaper: the lowest cost with a non-inferior score.", "GOAL", _SEARCH, "better"
    )
    budget: int | str | None = _search.define_option(
        "A hard limit: student calls (600), '$5' or 20m.", "LIMIT"
    )
    strategy: CodeReference = _search.define_option(
        "One of those listed below, or file.py:function.", "NAME", _SEARCH, "auto"
    )
    description: str | None = _search.define_option(
        "The task in a sentence, for the teacher.", "TEXT", _SEARCH
    )
    note: Sequence[str] = _search.define_option(
        "Guidance for the teacher.", "TEXT", ("optimize", "generate", "label"), (), list
    )
    from_run: FilePath | None = _search.define_option(
        "Start from that run's shipped prompt, with its history of edits and its notes.",
        "RUN",
        _SEARCH,
    )
    no_demos: bool = _search.define_flag("Add no demonstrations.")
    allow_row_demos: bool = _search.define_flag(
        "Let rows of the data ship verbatim as demonstrations."
    )
    keep_layout: bool = _search.define_flag("Leave the instructions where they are.")
    rounds: int | None = _search.define_option(
        "The maximum number of edits, epochs or rounds.", "N", _SEARCH, kind=int
    )
    evidence: Literal["contrastive", "failures", "random"] = _search.define_option(
        "What the teacher sees: contrastive, failures or random.", "KIND", _SEARCH, "contrastive"
    )
    seed: int = _search.define_option("The seed of the search.", "N", default=0, kind=int)

    selector: CodeReference | None = _slices.define_option(
        "tree (the default), rules, clusters or neighbours.", "NAME", _SLICING
    )
    slice: Any = _slices.define_option(
        "A user-defined slice: a filter, or file.py:function.", "FILTER", _SLICING, (), list
    )
    features: CodeReference | None = _slices.define_option(
        "Additional features, from a row and its trace.", "FILE.py:NAME", _SLICING
    )
    embed: CodeReference | None = _slices.define_option(
        "An embedding function, for clusters, neighbours and label issues.",
        "FILE.py:NAME",
        _SLICING,
    )

    out: FilePath | None = _output.define_option("The run directory.", "DIR", _SEARCH)
    report: FilePath | None = _output.define_option(
        "Also write an HTML report here.", "FILE", ("diagnose", "compare")
    )
    rows: FilePath | None = _output.define_option(
        "Also write each row's output and score here: .csv, .jsonl or .parquet.", "FILE", ("eval",)
    )
    on_event: Callable[[Any], object] | None = _output.define_option(
        "A function that is called with each event.", commands=()
    )

    base_url: str | None = _servers.define_option(
        "An OpenAI-compatible server, for openai/ models.", "URL"
    )
    concurrency: int | None = _servers.define_option(
        "The maximum number of concurrent calls. Default: adaptive, up to 64.", "N", kind=int
    )
    timeout: float | None = _servers.define_option(
        "The timeout of one request. Default: 600.", "SECONDS", kind=float
    )
    no_cache: bool = _servers.define_flag("Neither read nor write the shared cache.", _ALL)
    student_base_url: str | None = _servers.define_option("A server for the student alone.", "URL")
    student_key_env: str | None = _servers.define_option(
        "The environment variable with the student's key.", "NAME"
    )
    student_headers: Mapping[str, str] | None = _servers.define_option(
        "Additional HTTP headers for the student. They are never stored.", "JSON", kind=dict
    )
    student_price: Prices | None = _servers.define_option(
        "Its price, in USD per million tokens.", "IN,OUT[,CACHED]", kind=tuple
    )
    teacher_base_url: str | None = _servers.define_option("A server for the teacher alone.", "URL")
    teacher_key_env: str | None = _servers.define_option(
        "The environment variable with the teacher's key.", "NAME"
    )
    teacher_headers: Mapping[str, str] | None = _servers.define_option(
        "Additional HTTP headers for the teacher. They are never stored.", "JSON", kind=dict
    )
    teacher_price: Prices | None = _servers.define_option(
        "Its price, in USD per million tokens.", "IN,OUT[,CACHED]", kind=tuple
    )
    current_base_url: str | None = _servers.define_option(
        "A server for the current model alone.", "URL", _SEARCH
    )
    current_key_env: str | None = _servers.define_option(
        "The environment variable with its key.", "NAME", _SEARCH
    )
    current_headers: Mapping[str, str] | None = _servers.define_option(
        "Additional HTTP headers for it.", "JSON", _SEARCH, kind=dict
    )
    current_price: Prices | None = _servers.define_option(
        "Its price, in USD per million tokens.", "IN,OUT[,CACHED]", _SEARCH, kind=tuple
    )
    judge_base_url: str | None = _servers.define_option("A server for the judge alone.", "URL")
    judge_key_env: str | None = _servers.define_option(
        "The environment variable with the judge's key.", "NAME"
    )
    judge_headers: Mapping[str, str] | None = _servers.define_option(
        "Additional HTTP headers for the judge.", "JSON", kind=dict
    )
    judge_price: Prices | None = _servers.define_option(
        "Its price, in USD per million tokens.", "IN,OUT[,CACHED]", kind=tuple
    )


@dataclass(frozen=True)
class Options(KeywordOptions):
    prompt: Any = _prompt.define_option(
        "The prompt's text. {{column}} is filled from each row.", "TEXT", _ONE_PROMPT
    )
    data: Any = _data.define_option("A data file, a list of dicts or a data frame.", commands=())
