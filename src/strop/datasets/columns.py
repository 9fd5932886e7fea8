"""Infers the target column and the input column, where only one reading is plausible."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from strop.base.errors import StropError
from strop.base.text import normalize_text, parse_number, to_text, tokenize_words
from strop.datasets.provenance import PROVENANCE_COLUMNS
from strop.datasets.table import (
    INPUT_NAMES,
    LOGGED_OUTPUT,
    TARGET_NAMES,
    DataTable,
    normalize_column_name,
)

# The patterns match a column's name as `_normalize_name` returns it.
_OUTPUT_NOUN = "(?:output|answer|completion|response|reply|result|output message)s?"
_TARGET_NOUN = f"(?:{_OUTPUT_NOUN}|(?:label|target|category|class|intent|sentiment|summary)s?)"
_GOLD_WORD = "(?:expected|correct|gold|golden|true|ideal|desired|ground ?truth)"
_GOLD_NAME = re.compile(
    rf"(?:{_GOLD_WORD}|reference|target) {_TARGET_NOUN}|{_TARGET_NOUN} {_GOLD_WORD}"
    r"|expected|gold|ideal|ground ?truth"
)
# A column with such a name contains either the reference or a logged response.
_OUTPUT_NAME = re.compile(rf"{_OUTPUT_NOUN}|.* output messages")
_PREDICTION_NAME = re.compile(r"\b(?:pred|predicted|predictions?|model|llm|generated|logged)\b")
_POSSIBLE_TARGET_NAME = re.compile(
    rf"\b(?:{_GOLD_WORD}|truth|corrected|correction|solution)\b"
    r"|\b(?:label|answer|output|target)s?(?: (?:text|name|key|v?\d+|final|fixed|new))?$"
)
_RATING_NAME = re.compile(r"\b(?:rating|score|thumbs?|vote|feedback|pass|passed|verdict)$")
_ANNOTATION_NAME = re.compile(
    r"\b(?:reason|reasoning|rationale|explanation|justification|why|note|remark|comment|memo)s?$"
)
_METADATA_NAME = re.compile(
    r"\b(?:date|time|timestamp|created|updated|at|author|user|username|annotator|labell?er|split"
    r"|meta|metadata|tags|status|region|country|locale|channel|model|version|tokens|ms|tools)$"
)
_MEASUREMENT_NAME = re.compile(r"\b(?:at|timestamp|tokens|ms)$")
_OPTION_NAME = re.compile(r"^[a-e]$|\b(?:option|choice|ending|candidate)s?(?:\b|\d)")
_MESSAGES_ATTRIBUTE = re.compile(r"(?:attributes )?(?:llm|gen ai) input messages")
_CONTEXT_NAME = re.compile(r"\b(?:context|passage|image|aspect|entity|schema|target language)s?$")
_NUMBER_DATE_OR_CODE = re.compile(
    r"(?:[\d\s/.,:+tz-]|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*+)++"
    r"|[!-~]*[\d@][!-~]*"
)
_IMAGE = re.compile(r"^data:|\.(?:png|jpe?g|gif|webp)$")


@dataclass(frozen=True)
class Columns:
    inputs: tuple[str, ...]
    target: str | None
    group: str | None = None
    references: tuple[str, ...] = ()  # further labels, such as a judge's dimensions
    feedback: str | None = None  # people's comments; this column is also among the references

    @property
    def hidden_columns(self) -> set[str]:
        """The columns that are never sent to the student."""
        return {*self.references, *PROVENANCE_COLUMNS, *([self.target] if self.target else [])}


def find_named_targets(columns: Sequence[str]) -> list[str]:
    """Returns the `columns` that are named like a target, with names such as `expected` first."""
    names = [normalize_column_name(name) for name in TARGET_NAMES]
    conventional = sorted(
        _select_named_columns(columns, TARGET_NAMES),
        key=lambda c: names.index(normalize_column_name(c)),
    )
    trace_outputs = [c for c in columns if _normalize_name(c).endswith("output messages")]
    return list(
        dict.fromkeys(
            [*_select_matching_columns(columns, _GOLD_NAME), *conventional, *trace_outputs]
        )
    )


def infer_target_column(
    table: DataTable, used_columns: Collection[str], required: bool
) -> str | None:
    """Infers the column that contains the reference answer.

    Args:
        table: The data.
        used_columns: The columns that have another use.
        required: Whether the metric needs a target. If not, only a target's name qualifies.

    Returns:
        The column, or None if no target is required and no column is named like one.

    Raises:
        StropError: No column is plausible, or several are.
    """
    unused_columns = _list_unused_columns(table, used_columns)
    candidates = find_named_targets(unused_columns)
    if not candidates and not required:
        return None
    if not candidates and LOGGED_OUTPUT in table.columns:
        raise StropError(
            f"{table.name} has logged outputs, and no right answers. Label it with strop label, "
            f"or pass --target {LOGGED_OUTPUT} to score agreement with the log."
        )
    if candidates:
        alternatives = [
            c
            for c in unused_columns
            if required and _is_alternative_target(table, c, candidates[0])
        ]
        candidates = list(dict.fromkeys([*candidates, *alternatives]))
        if _select_matching_columns(candidates, _GOLD_NAME):
            outputs = _select_matching_columns(candidates, _OUTPUT_NAME)
            candidates = [c for c in candidates if c not in outputs]
    else:
        candidates = [
            c
            for c in unused_columns
            if used_columns or c not in _select_named_columns(unused_columns, INPUT_NAMES)
        ]
        if len(candidates) == 1 and _is_note_or_measurement(candidates[0]):
            candidates = []
    if len(unused_columns) == 2 and not used_columns and len(candidates) == 2:
        # One of the two is the input. A label can be told from a text, and not from a label.
        labels = [
            column for column in unused_columns if _is_categorical(_sample_values(table, column))
        ]
        candidates = labels if len(labels) == 1 else candidates
    if len(candidates) != 1:
        raise _build_target_error(table, candidates)
    return candidates[0]


def lacks_target_column(table: DataTable, used_columns: Collection[str]) -> bool:
    """Returns whether `table` has only inputs and metadata, besides `used_columns`."""
    columns = _list_unused_columns(table, used_columns)
    if find_named_targets(columns):
        return False
    if LOGGED_OUTPUT in table.columns:
        return True
    candidates = [c for c in columns if not (_is_note_or_measurement(c) or _is_prediction(c))]
    if not used_columns:  # one of the columns is the input
        candidates = [c for c in candidates if c not in _select_named_columns(columns, INPUT_NAMES)]
        if len(candidates) == 1 and not _select_named_columns(columns, INPUT_NAMES):
            return True
    # One such column, as `status`, can be the target. Several are a log's metadata.
    return len(candidates) != 1 and all(map(_is_metadata, candidates))


def infer_incomplete_target_column(table: DataTable, used_columns: Collection[str]) -> str | None:
    """Returns the column of `table`, besides `used_columns`, whose empty cells need labels.

    It is named like a target, or else is the one with empty cells. Returns None if there is none.
    Raises `StropError` if several are plausible.
    """
    columns = _list_unused_columns(table, used_columns)
    if find_named_targets(columns):
        return infer_target_column(table, used_columns, required=True)
    if LOGGED_OUTPUT in table.columns:  # a log's optional fields are no labels
        return None
    candidates = [
        c
        for c in columns
        if not (_is_note_or_measurement(c) or _is_prediction(c) or _is_metadata(c))
        and (used_columns or (len(columns) > 1 and not _select_named_columns([c], INPUT_NAMES)))
        and not all(to_text(row[c]).strip() for _, row in table.rows)
    ]
    if len(candidates) > 1:
        raise _build_target_error(table, candidates)
    return next(iter(candidates), None)


def _build_target_error(table: DataTable, candidates: Sequence[str]) -> StropError:
    return StropError(
        f"Cannot tell which column of {table.inline_name} contains the right answer"
        f"{_format_candidates(candidates)}. Name it with --target. {table.describe_columns()} "
        "If none does, strop label adds one."
    )


def _list_unused_columns(table: DataTable, used_columns: Collection[str]) -> list[str]:
    """Returns the columns that may be inferred as an input or as the target."""
    excluded = {*used_columns, *PROVENANCE_COLUMNS}
    return [c for c in table.columns if c not in excluded and not is_identifier(c)]


def infer_input_columns(table: DataTable, used_columns: Collection[str]) -> list[str]:
    """Infers the column that the student reads.

    Args:
        table: The data.
        used_columns: The columns that have another use, including the target.

    Returns:
        A list of one column.

    Raises:
        StropError: No column is plausible, or several are.
    """
    remaining_columns = [
        column
        for column in table.columns
        if column not in (*used_columns, "tools", *PROVENANCE_COLUMNS)
    ]
    unused_columns = [column for column in remaining_columns if not is_identifier(column)]
    candidates = _select_matching_columns(unused_columns, _MESSAGES_ATTRIBUTE) or unused_columns
    if len(candidates) > 1:
        named_inputs = _select_named_columns(unused_columns, INPUT_NAMES)
        has_named_text = any(
            not _is_attribute(_sample_values(table, column)) for column in named_inputs
        )
        candidates = [
            column
            for column in unused_columns
            if column in named_inputs
            or _is_possible_input(table, column, bool(named_inputs), has_named_text)
        ]
    if len(candidates) == 1 and len(remaining_columns) > 1 and _is_annotation(candidates[0]):
        candidates = remaining_columns
    if len(candidates) != 1:
        raise _build_input_error(table, candidates)
    return candidates


def infer_user_input(
    table: DataTable, used_columns: Collection[str], inputs: Sequence[str]
) -> list[str]:
    """Infers the column that follows a system message as the user message.

    Args:
        table: The data.
        used_columns: The columns that have another use, including the target and `inputs`.
        inputs: The columns that fill the system message's placeholders.

    Returns:
        A list of one column, or an empty list if only metadata remains.

    Raises:
        StropError: Several columns are plausible, or the only one may be an annotation.
    """
    unused_columns = _list_unused_columns(table, used_columns)
    named_inputs = _select_named_columns(unused_columns, INPUT_NAMES)
    has_text = any(
        not _is_attribute(_sample_values(table, column)) for column in (*named_inputs, *inputs)
    )
    candidates = [
        c
        for c in unused_columns
        if c in named_inputs or _is_possible_input(table, c, True, has_text)
    ]
    if len(candidates) > 1 or any(map(_is_annotation, candidates)):
        raise _build_input_error(table, candidates)
    return candidates


def _build_input_error(table: DataTable, candidates: Sequence[str]) -> StropError:
    return StropError(
        f"Cannot tell which columns of {table.inline_name} the model should read"
        f"{_format_candidates(candidates)}. Name each with --input, or put {{{{column}}}} in the "
        f"prompt. {table.describe_columns()}"
    )


def is_identifier(column: str) -> bool:
    """Returns whether `column` is named like an id or an index."""
    name = _normalize_name(column)
    return name.rpartition(" ")[2] in ("id", "index", "uuid", "sku", "#") or name == "unnamed: 0"


def _is_alternative_target(table: DataTable, column: str, target: str) -> bool:
    """Returns whether `column` may contain the references in place of `target`."""
    name = _normalize_name(column)
    is_logged = _PREDICTION_NAME.search(name) and not _GOLD_NAME.fullmatch(name)
    if column == target or is_logged or _select_named_columns([column], INPUT_NAMES):
        return False
    if _POSSIBLE_TARGET_NAME.search(name):
        return not _is_note_or_measurement(column)
    target_name = _normalize_name(target)
    if _GOLD_NAME.fullmatch(target_name) or _OPTION_NAME.search(name):
        return False
    if _OUTPUT_NAME.fullmatch(target_name):
        if _RATING_NAME.search(name):  # the outputs were rated, so some of them are wrong
            return True
    elif _OUTPUT_NAME.fullmatch(name):
        return False
    # In any language, a second version of the labels repeats many of them, and corrects some.
    cells = zip(_sample_values(table, column), _sample_values(table, target), strict=True)
    pairs = [(value, label) for value, label in cells if value]
    labels = set(_sample_values(table, target))
    if len({value for value, _ in pairs}) < 2 or all(value == label for value, label in pairs):
        return False
    if all(parse_number(label) is not None for label in labels) and len(labels) <= 10:
        return bool(_OUTPUT_NAME.fullmatch(target_name)) and {v for v, _ in pairs} <= labels
    return 2 * sum(value in labels for value, _ in pairs) > len(pairs)


def _is_possible_input(
    table: DataTable, column: str, has_named_input: bool, has_text: bool
) -> bool:
    """Returns whether `column` may be an input.

    Args:
        table: The data.
        column: A column that is not named like an input.
        has_named_input: Whether another column is named like an input.
        has_text: Whether that column contains free text. Then a short attribute is only metadata.
    """
    name, values = _normalize_name(column), _sample_values(table, column)
    if not any(values) or _METADATA_NAME.search(name):
        return False
    if _OPTION_NAME.search(name) or _CONTEXT_NAME.search(name) or not has_named_input:
        return True
    if _PREDICTION_NAME.search(name) or _OUTPUT_NAME.fullmatch(name):
        return False
    return not _is_attribute(values) or (not has_text and _is_categorical(values))


def _is_attribute(values: Sequence[str]) -> bool:
    """Returns whether the values are numbers, dates, codes or a few short categories."""
    non_empty = [value for value in values if value]
    if any(_IMAGE.search(value) or value[0] in "[{" for value in non_empty if value != "[]"):
        return False
    codes = [v for v in non_empty if len(v) <= 200 and _NUMBER_DATE_OR_CODE.fullmatch(v)]
    if len(codes) >= 0.75 * len(non_empty):  # the rest are placeholders, such as N/A
        return True
    is_short = all(len(value) <= 40 and len(tokenize_words(value)) <= 6 for value in non_empty)
    return is_short and _is_categorical(values)


def _is_categorical(values: Sequence[str]) -> bool:
    return len(set(values)) <= len(values) / 2


def _is_annotation(column: str) -> bool:
    return bool(_ANNOTATION_NAME.search(_normalize_name(column)))


def _is_prediction(column: str) -> bool:
    return bool(_PREDICTION_NAME.search(_normalize_name(column)))


def _is_metadata(column: str) -> bool:
    return bool(_METADATA_NAME.search(_normalize_name(column)))


def _is_note_or_measurement(column: str) -> bool:
    return _is_annotation(column) or bool(_MEASUREMENT_NAME.search(_normalize_name(column)))


def _sample_values(table: DataTable, column: str) -> list[str]:
    return [
        normalize_text(to_text(row[column])) for _, row in table.rows[:: 1 + len(table.rows) // 500]
    ]


def _normalize_name(column: str) -> str:
    """Returns the lowercase words of a snake_case, camelCase, hyphenated or dotted name."""
    return normalize_column_name(re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", " ", column))


def _select_named_columns(columns: Sequence[str], names: Sequence[str]) -> list[str]:
    keys = {normalize_column_name(name) for name in names}
    return [column for column in columns if normalize_column_name(column) in keys]


def _select_matching_columns(columns: Sequence[str], pattern: re.Pattern[str]) -> list[str]:
    return [column for column in columns if pattern.fullmatch(_normalize_name(column))]


def _format_candidates(candidates: Sequence[str]) -> str:
    return f" (candidates: {', '.join(candidates)})" if candidates else ""
