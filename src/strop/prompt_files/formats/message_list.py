"""A list of chat messages in YAML or JSON."""

import json
import textwrap
from collections.abc import Callable

from strop.base.document import DocumentNode
from strop.base.errors import StropError
from strop.candidates.parse import ROLES
from strop.chat.messages import TextMessage
from strop.prompt_files.formats.alignment import align_messages
from strop.prompt_files.formats.yaml_text import format_block_scalar, parse_yaml_entry, quote_string
from strop.prompt_files.literal import Literal, is_longest_common_match
from strop.prompt_files.source import Messages, Splice, UnrepresentableEditError


class MessageList:
    def __init__(
        self,
        name: str,
        text: str,
        node: DocumentNode,
        build_literal: Callable[[DocumentNode, DocumentNode], Literal],
    ) -> None:
        self._text, self._node, self._items = text, node, list(node.children.values())
        parsed_items = [_parse_message(name, item) for item in self._items]
        self.messages: Messages = [
            {"role": role, "content": text.value} for role, text, _ in parsed_items
        ]
        self._literals = [build_literal(content, parent) for _, content, parent in parsed_items]
        self.is_shared = is_longest_common_match(self._literals)
        # promptfoo also writes a message as `- user: text`.
        self.is_short = bool(parsed_items) and all(len(item.value) == 1 for item in self._items)

    def compute_splices(self, new: Messages) -> list[Splice]:
        """Returns the splices that change the list to the messages `new`.

        A retained message preserves its quoting and comments. Raises `UnrepresentableEditError` if
        none is retained, or if an alias shares the list.
        """
        old_indexes, changes = align_messages(self.messages, new), list[Splice]()
        retained_indexes = [old_index for old_index in old_indexes if old_index is not None]
        if not retained_indexes or (self._node.is_shared and new != self.messages):
            raise UnrepresentableEditError
        offset, first = None, self._items[0].start
        for message, old_index in zip(new, old_indexes, strict=True):
            if old_index is not None:
                changes += self._literals[old_index].compute_splices(message["content"])
                offset = self._get_item_end(old_index)
            elif offset is None:
                changes.append((first, first, self._encode_message(message) + self._separator))
            else:
                changes.append((offset, offset, self._separator + self._encode_message(message)))
        deleted_indexes = [
            old_index
            for old_index in range(retained_indexes[0], len(self._items))
            if old_index not in retained_indexes
        ]
        changes += [
            (self._get_item_end(old_index - 1), self._get_item_end(old_index), "")
            for old_index in deleted_indexes
        ]
        return changes + [(first, self._items[retained_indexes[0]].start, "")] * bool(
            retained_indexes[0]
        )

    def _get_item_end(self, index: int) -> int:
        item = self._items[index]
        end = item.start + len(self._text[item.start : item.end].rstrip())
        return end if self._node.style == "flow" else (self._text + "\n").index("\n", end)

    @property
    def _line_prefix(self) -> str:
        """The text before the first message on its line."""
        start = self._items[0].start
        return self._text[self._text.rfind("\n", 0, start) + 1 : start]

    @property
    def _separator(self) -> str:
        if self._node.style != "flow":
            return f"\n{self._line_prefix}"
        return ", " if self._line_prefix.strip() else f",\n{self._line_prefix}"

    def _encode_message(self, message: TextMessage) -> str:
        first, (role, content) = self._items[0], (message["role"], message["content"])
        if first.style == "flow":
            lines = self._text[first.start : first.end].split("\n")
            indent = (
                len(lines[1]) - len(lines[1].lstrip()) - len(self._line_prefix)
                if lines[1:]
                else None
            )
            encoded = json.dumps({"role": role, "content": "\0"}, indent=indent)
            encoded = textwrap.indent(encoded, " " * len(self._line_prefix)).lstrip()
            return encoded.replace(json.dumps("\0"), quote_string(content))
        margin = " " * len(self._line_prefix)
        key = f"{role}: " if self.is_short else f"role: {role}\n{margin}content: "
        encodings = (content, format_block_scalar(content, len(margin) + 2), quote_string(content))
        valid_encodings = (s for s in encodings if parse_yaml_entry(f"{margin}k: {s}\n") == content)
        return key + next(
            (s for s in valid_encodings if not s.endswith("\n")), quote_string(content)
        )


def _parse_message(name: str, item: DocumentNode) -> tuple[str, DocumentNode, DocumentNode]:
    """Returns the role of `item`, the node of its text, and that node's parent."""
    fields = {str(key).lower(): child for key, child in item.children.items()}
    role = str(fields["role"].value).lower() if "role" in fields else next(iter(fields), "")
    text, parent = fields.get("content" if "role" in fields else role), item
    if text and isinstance(text.value, list) and len(text.value) == 1:
        parent = text.children[0]
        text = parent.children.get("text")
    if role not in ROLES or not text or not isinstance(text.value, str):
        raise StropError(
            f"{name} must be a list of chat messages that each have "
            f"a role ({', '.join(ROLES)}) and text as content."
        )
    if text.value.startswith("file://"):
        raise StropError(f"{name} takes a message from {text.value[7:]}. Put its text there.")
    return role, text, parent
