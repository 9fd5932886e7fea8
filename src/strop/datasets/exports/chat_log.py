"""Logged conversations and fine-tuning files. The last assistant turn is the target."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from strop.base.errors import StropError, build_unknown_name_error
from strop.base.text import to_text
from strop.chat.messages import Message, TextMessage, get_message_text
from strop.datasets.exports.turns import (
    extract_system_text,
    format_assistant_turn,
    locate_format_error,
    parse_turns,
)
from strop.datasets.messages.conversation import parse_conversation
from strop.datasets.messages.parts import ROLES, MessageFormatError
from strop.datasets.nested_fields import decode_cell
from strop.datasets.table import DataTable, Row, Warn, format_row_numbers

_SYSTEM_COLUMN = re.compile(r"system|(.*gen_ai\.)?system_?instructions?", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{\{([^{}\n]+)\}\}")


@dataclass(frozen=True)
class ChatLog:
    column: str
    target_column: str | None  # the column that the last assistant turn moves to; "" to drop it
    template: Sequence[TextMessage]  # the prompt, with `{{name}}` for its values
    required_names: Sequence[str]  # the prompt's placeholders that only the log can fill
    # Whether the log's column stays after it has filled those placeholders.
    keeps_column: bool = False
    keeps_turns: bool = False  # whether a single turn stays a list, for a template's loop

    def split_columns(self, table: DataTable, warn: Warn) -> DataTable:
        """Returns `table` with each log split into the prompt's values and the target.

        The prompt replaces the log's system messages. Calls `warn` if logged text is dropped.
        Raises `StropError` if a log is unsupported, or has no value for a placeholder.
        """
        truncated_rows, system_texts = list[int](), set[str]()
        system_columns = [name for name in table.columns if _SYSTEM_COLUMN.fullmatch(name)]
        system_columns = [
            name for name in system_columns if f"{{{{{name}}}}}" not in str(self.template)
        ]
        sample = (parse_turns(row[self.column]) or () for _, row in table.rows[:200])
        has_user_turns = any(turn["role"] == "user" for turns in sample for turn in turns)

        def split_row(row_number: int, row: Row) -> dict[str, Any]:
            cells = dict(row)
            with locate_format_error(table, row_number, self.column):
                turns = _parse_log(row[self.column])
                instructions = [extract_system_text(cells.pop(name)) for name in system_columns]
            for role in {turn["role"] for turn in turns} - {*ROLES}:
                raise build_unknown_name_error(
                    f"role in {table.inline_name}, row {row_number}:", role, ROLES
                )
            if self.target_column is not None and turns and turns[-1]["role"] == "assistant":
                cells |= (
                    {self.target_column: format_assistant_turn(turns[-1])}
                    if self.target_column
                    else {}
                )
                turns = turns[:-1]
            instructions += [get_message_text(turn) for turn in turns if turn["role"] == "system"]
            system_text = "\n".join(instructions)
            remaining_turns = self._strip_prompt_turns(turns)
            system_texts.add(system_text if remaining_turns else "")
            # With no user's turn in any row, as in some evals, the system message is the input.
            remaining_turns = remaining_turns or [
                {"role": "user", "content": "" if has_user_turns else system_text}
            ]
            cells[self.column] = remaining_turns
            if not self.required_names:
                return cells
            truncated_rows.extend(
                [row_number] * (len(remaining_turns) > 1 and not self._takes_history)
            )
            if not self.keeps_column:
                del cells[self.column]
            return cells | self._fill_placeholders(
                f"{table.name}, row {row_number}", system_text, remaining_turns
            )

        table = table.map_rows(split_row)
        if truncated_rows:
            warn(
                f"{table.name}: the prompt has no place for earlier turns, "
                f"so they are not sent in {format_row_numbers(truncated_rows)}."
            )
        if len(system_texts - {""}) > 1 and self._discards_system_text:
            warn(
                f"{table.name}: the logged system messages differ from row to row, and the prompt "
                "replaces them. Put a {{name}} in the prompt where their values belong."
            )
        text_columns = [] if self.keeps_turns else filter(table.find_column, [self.column])
        return _convert_single_turns_to_text(table, [*self.required_names, *text_columns])

    @property
    def _discards_system_text(self) -> bool:
        system_templates = (
            m["content"] for m in self.template if m["role"] in ("system", "developer")
        )
        return not any(map(_PLACEHOLDER.search, system_templates))

    @property
    def _takes_history(self) -> bool:
        return bool(self.template and _PLACEHOLDER.fullmatch(self.template[-1]["content"].strip()))

    def _strip_prompt_turns(self, turns: list[Message]) -> list[Message]:
        """Returns `turns` without system messages and the prompt's own demonstrations."""
        demonstration_texts = [
            m["content"].strip() for m in self.template if m["role"] in ("user", "assistant")
        ]
        non_system_turns = [turn for turn in turns if turn["role"] != "system"]
        pairs = zip(demonstration_texts, map(get_message_text, non_system_turns[:-1]), strict=False)
        return non_system_turns[
            len(list(itertools.takewhile(lambda p: p[0] == p[1].strip(), pairs))) :
        ]

    def _fill_placeholders(
        self, location: str, system_text: str, turns: list[Message]
    ) -> dict[str, Any]:
        """Recovers the value of each placeholder from the logged text of the prompt."""
        values: dict[str, Any] = {}
        for message in self.template:
            logged_text = (
                system_text
                if message["role"] in ("system", "developer")
                else get_message_text(turns[-1])
            )
            values |= _recover_values(message["content"], logged_text)
        matches_system_text = system_text and any(
            _recover_values(m["content"], system_text) for m in self.template
        )
        if matches_system_text and not (values or self._takes_history):
            raise StropError(
                f"{location} has the prompt as its system message. Give the prompt as a list of "
                "messages, with that role."
            )
        missing = [name for name in self.required_names if name not in values]
        if self._takes_history:
            values[self.template[-1]["content"].strip("{} \n")] = turns
        elif turns[-1]["role"] == "tool":
            raise StropError(
                f"{location} ends with a tool result, and the prompt has no placeholder for a "
                f"conversation. Make {{{{{self.column}}}}} the whole of its last message."
            )
        elif len(missing) == 1 and not values:  # the log contains the bare input
            values[missing.pop()] = turns[-1:]
        if missing := [name for name in self.required_names if name not in values]:
            raise StropError(
                f"{location} has no value for {{{{{missing[0]}}}}}: no column has that name, "
                "and the logged messages do not follow the prompt's text around it."
            )
        return {name: values[name] for name in self.required_names}


def _parse_log(cell: Any) -> list[Message]:
    """Parses a cell of a conversation column, in which plain text is a single user message."""
    if turns := parse_conversation(cell):
        return turns
    value = decode_cell(cell)
    if value and isinstance(value, list | dict):
        raise MessageFormatError("conversation", value)
    return [{"role": "user", "content": to_text(cell)}] if value else []


def _recover_values(template: str, text: str) -> dict[str, str]:
    """Returns the values that render `template` as `text`, or {} if the two do not match."""
    prefix, *segments = _PLACEHOLDER.split(template.strip())
    text, values = text.strip(), {}
    if not (segments and text.startswith(prefix) and text.endswith(segments[-1])):
        return {}
    text = text[len(prefix) : len(text) - len(segments[-1])]
    for name, separator in zip(segments[:-2:2], segments[1:-2:2], strict=True):
        if not separator or separator not in text:
            return {}
        values[name.strip()], _, text = text.partition(separator)
    return values | {segments[-2].strip(): text}


def _convert_single_turns_to_text(table: DataTable, columns: Sequence[str]) -> DataTable:
    """Converts a single user turn to text, which can be quoted, sliced and demonstrated."""

    def is_single_user_turn(cell: Any) -> bool:
        return (
            isinstance(cell, list)
            and len(cell) == 1
            and cell[0]["role"] == "user"
            and isinstance(cell[0]["content"], str)
        )

    for _, row in table.rows:
        row.update({c: row[c][0]["content"] for c in columns if is_single_user_turn(row[c])})
    return table
