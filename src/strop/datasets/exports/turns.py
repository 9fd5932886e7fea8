"""The columns of a table that contain conversations."""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from typing import Any

from strop.base.errors import StropError
from strop.base.text import normalize_text, to_text
from strop.chat.messages import Message, get_message_text
from strop.chat.tool_calls import serialize_tool_calls
from strop.datasets.messages.conversation import (
    build_system_message,
    contains_conversation,
    parse_conversation,
)
from strop.datasets.messages.parts import MessageFormatError
from strop.datasets.nested_fields import decode_cell
from strop.datasets.table import DataTable, Row

_SAMPLE_SIZE = 200
_TEXT_BLOCK_KEYS = {"type", "text", "annotations", "citations", "cache_control", "logprobs"}
_BLOCK_TYPES = ("tool_use", "tool_result", "thinking", "image_url", "input_audio", "input_file")


def parse_turns(cell: Any) -> list[Message] | None:
    """Returns the messages in `cell`, or None if it is not a supported conversation."""
    try:
        return parse_conversation(cell)
    except MessageFormatError:
        return None


@contextlib.contextmanager
def locate_format_error(table: DataTable, row_number: int, column: str) -> Iterator[None]:
    """Raises a `MessageFormatError` again as a `StropError` that names the cell and the fix."""
    try:
        yield
    except MessageFormatError as error:
        raise StropError(
            f"{table.name}, row {row_number}, column {column}: {error}. Convert the cell to Chat "
            "Completions messages, or name another column or a nested field with --input or "
            "--target."
        ) from None


def find_chat_columns(table: DataTable) -> list[str]:
    """Returns the columns whose first non-empty cell is, or resembles, a conversation."""

    def is_conversation(cell: Any) -> bool:
        try:
            return bool(parse_conversation(cell))
        except MessageFormatError:
            return True

    return [c for c in table.columns if is_conversation(next(_iterate_cells(table, c), None))]


def is_response_column(table: DataTable, column: str) -> bool:
    """Returns whether `column` contains assistant messages only, as the output of a trace does."""
    sample = map(parse_turns, itertools.islice(_iterate_cells(table, column), _SAMPLE_SIZE))
    return {turn["role"] for turns in sample for turn in turns or ()} == {"assistant"}


def _iterate_cells(table: DataTable, column: str) -> Iterator[Any]:
    return (row[column] for _, row in table.rows if row[column])


def format_assistant_turn(turn: Message) -> str:
    """Returns the JSON of the tool calls in `turn`, or its text if it has none."""
    if calls := turn.get("tool_calls"):
        return serialize_tool_calls([dict(call["function"]) for call in calls])
    return get_message_text(turn)


def extract_system_text(cell: Any) -> str:
    """Returns the text of a column of system instructions, which contains text or content parts.

    Raises:
        MessageFormatError: A content part is not supported.
    """
    value = decode_cell(cell)
    has_parts = isinstance(value, list) or (isinstance(value, dict) and "parts" in value)
    turns = parse_conversation(build_system_message(value if has_parts else to_text(cell)))
    return "".join(map(get_message_text, turns or ()))


def ends_with_target(table: DataTable, column: str, target: str) -> bool:
    """Returns whether most logs end with a target. If not, a judge grades the last turn."""
    rows = [row for _, row in table.rows[:_SAMPLE_SIZE]]
    targets = {normalize_text(to_text(row[target])) for row in rows}
    last_turns = [turns[-1] for row in rows if (turns := parse_turns(row[column]))]
    last_outputs = [
        normalize_text(format_assistant_turn(turn))
        for turn in last_turns
        if turn["role"] == "assistant"
    ]
    return 2 * sum(output in targets for output in last_outputs) >= len(rows)


def has_final_assistant_turns(table: DataTable, column: str) -> bool:
    """Returns whether most conversations in `column` end with an assistant turn."""
    conversations = [parse_turns(row[column]) for _, row in table.rows[:_SAMPLE_SIZE]]
    return 2 * sum(
        bool(turns and turns[-1]["role"] == "assistant") for turns in conversations
    ) > len(conversations)


def translate_message_cells(
    table: DataTable, inputs: Collection[str], target: str | None
) -> DataTable:
    """Translates the messages in the columns that are sent or scored.

    Args:
        table: The table, whose other columns are not changed.
        inputs: The columns that are sent as they are, and not formatted by template logic.
        target: The target column, in which a message becomes its text or its tool calls.

    Returns:
        The table with Chat Completions messages only.

    Raises:
        StropError: A cell resembles messages, and cannot be translated.
    """
    translators_by_name = dict.fromkeys(inputs, _translate_input) | {target: _translate_target}
    translators = {
        table.require_column(name): translate
        for name, translate in translators_by_name.items()
        if name
        and table.find_column(name)
        and any(map(_is_structured_value, _iterate_cells(table, name)))
    }

    def translate_row(row_number: int, row: Row) -> dict[str, Any]:
        cells = dict(row)
        for column, translate in translators.items():
            with locate_format_error(table, row_number, column):
                cells[column] = translate(row[column])
        return cells

    return table.map_rows(translate_row) if translators else table


def _is_structured_value(cell: Any) -> bool:
    return cell.startswith(("[", "{")) if isinstance(cell, str) else isinstance(cell, list | dict)


def _translate_input(cell: Any) -> Any:
    if turns := parse_conversation(cell):
        return turns
    if turns := _parse_content_blocks(cell, "user"):
        return turns[0]["content"] if [turn["role"] for turn in turns] == ["user"] else turns
    if contains_conversation(cell):
        raise MessageFormatError("structure around a conversation:", cell)
    return cell


def _translate_target(cell: Any) -> Any:
    turns = parse_conversation(cell) or _parse_content_blocks(cell, "assistant")
    return format_assistant_turn(turns[-1]) if turns and turns[-1]["role"] == "assistant" else cell


def _parse_content_blocks(cell: Any, role: str) -> list[Message] | None:
    """Parses a message's `content` that was stored without the message around it."""

    def is_block(item: Any) -> bool:
        match item:
            case {"type": "text" | "input_text" | "output_text", "text": str()}:
                return _TEXT_BLOCK_KEYS.issuperset(item)
            case {"functionCall": dict()} | {"toolUse": dict()}:
                return True
        return isinstance(item, dict) and item.get("type") in _BLOCK_TYPES

    content = decode_cell(cell)
    if isinstance(content, list) and any(map(is_block, content)):
        return parse_conversation({"role": role, "content": content})
    return None
