"""Parses YAML or JSON into nodes that record the offsets of their source text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

lazy import yaml

from strop.base import limits
from strop.base.errors import StropError

# Plain scalars that are not strings. `no` and `02134` are strings.
_NON_STRING_SCALAR = re.compile(r"true|false|null|-?(0|[1-9]\d{0,99})(\.\d+)?([eE][-+]?\d{1,2})?")
_JSON_SEPARATORS = re.compile(r"[\s,:]*")


@dataclass
class DocumentNode:
    value: Any
    start: int
    end: int
    children: dict[Any, DocumentNode] = field(default_factory=dict)  # by key or index
    style: str = ""  # a scalar's quote or block indicator; "flow" for a list or mapping in brackets
    size: int = 1  # how many values it contains, with each alias expanded
    is_shared: bool = False  # whether an alias refers to it, or to a node around it
    merged_keys: set[Any] = field(default_factory=set)  # those that come from a merge key

    def mark_subtree_shared(self) -> None:
        """Sets `is_shared` on this node and its descendants."""
        if not self.is_shared:
            self.is_shared = True
            for child in self.children.values():
                child.mark_subtree_shared()

    def add_child(self, key: Any, child: DocumentNode) -> None:
        """Adds `child` under `key`, or merges its entries if `key` is YAML's merge key."""
        self.size += child.size
        merged_nodes = list(child.children.values()) if isinstance(child.value, list) else [child]
        if key == "<<" and all(isinstance(node.value, dict) for node in merged_nodes):
            for node in merged_nodes:
                self.merged_keys |= node.children.keys() - self.children.keys()
                self.children = node.children | self.children
                self.value.update(node.value | self.value)
            return
        self.merged_keys.discard(key)
        self.children[key] = child
        if isinstance(self.value, list):
            self.value.append(child.value)
        else:
            self.value[key] = child.value


def parse_yaml_document(name: str, text: str) -> DocumentNode:
    """Returns the root node of the YAML in `text`, from the file `name`.

    Raises `StropError` if `text` is invalid, exceeds a limit, or is not exactly one document.
    """
    try:
        events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
        documents = [_build_yaml_node(name, next(events), events, {}, 0) for _ in starts]
    except (yaml.YAMLError, UnicodeError) as error:
        raise StropError(f"{name} is not valid YAML: {' '.join(str(error).split())}.") from error
    if len(documents) != 1:
        raise StropError(
            f"{name} must contain one YAML document, and it contains {len(documents)}."
        )
    return documents[0]


def _build_yaml_node(
    name: str, event: Any, events: Iterator[Any], anchors: dict[str, DocumentNode], depth: int
) -> DocumentNode:
    event_type, start = type(event).__name__, event.start_mark.index
    if depth > limits.MAX_NESTING_DEPTH:
        raise StropError(f"{name} nests deeper than {limits.MAX_NESTING_DEPTH} levels.")
    if event_type == "AliasEvent":
        if event.anchor not in anchors:
            raise StropError(f"{name} uses the alias *{event.anchor} before it is complete.")
        anchors[event.anchor].mark_subtree_shared()
        return anchors[event.anchor]
    if event_type == "ScalarEvent":
        node = DocumentNode(
            _parse_scalar(event), start, event.end_mark.index, style=event.style or ""
        )
        node.size += len(event.value) // 100
    else:
        node = DocumentNode([] if event_type == "SequenceStartEvent" else {}, start, start)
        node.style = "flow" if event.flow_style else ""
        while not type(child_event := next(events)).__name__.endswith("EndEvent"):
            key: Any = len(node.children)
            if isinstance(node.value, dict):
                key, child_event = (
                    str(_build_yaml_node(name, child_event, events, anchors, depth + 1).value),
                    next(events),
                )
            node.add_child(key, _build_yaml_node(name, child_event, events, anchors, depth + 1))
            node.end = max(
                node.end, child_event.end_mark.index, getattr(node.children.get(key), "end", 0)
            )
            if node.size > limits.MAX_YAML_VALUES:
                raise StropError(f"{name} expands to over {limits.MAX_YAML_VALUES:,} values.")
        node.end = child_event.end_mark.index if event.flow_style else node.end
    if event.anchor:
        anchors[event.anchor] = node
    return node


def _parse_scalar(event: Any) -> Any:
    if event.style or event.tag:
        return event.value
    literal = event.value.lower() if event.value.isalpha() else event.value
    return (
        None
        if literal in ("", "~")
        else json.loads(literal)
        if _NON_STRING_SCALAR.fullmatch(literal)
        else event.value
    )


def parse_json_document(name: str, text: str) -> DocumentNode:
    """Returns the root node of the JSON in `text`, from the file `name`.

    Raises `StropError` if `text` is invalid or nests too deeply.
    """
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        raise StropError(f"{name} is not valid JSON: {error}.") from error
    return _build_json_node(name, text, 0, 0)


def _build_json_node(name: str, text: str, offset: int, depth: int) -> DocumentNode:
    """Parses the value that starts at `offset`. `text` must be valid JSON."""

    def skip_separators(position: int) -> int:
        return _JSON_SEPARATORS.match(text, position).end()  # type: ignore[union-attr]

    if depth > limits.MAX_NESTING_DEPTH:
        raise StropError(f"{name} nests deeper than {limits.MAX_NESTING_DEPTH} levels.")
    start = skip_separators(offset)
    if text[start] not in "[{":
        value, end = json.JSONDecoder().raw_decode(text, start)
        return DocumentNode(value, start, end, style='"')
    node, offset = (
        DocumentNode([] if text[start] == "[" else {}, start, start, style="flow"),
        start + 1,
    )
    while text[offset := skip_separators(offset)] not in "]}":
        key: Any = len(node.children)
        if isinstance(node.value, dict):
            key, offset = json.JSONDecoder().raw_decode(text, offset)
        node.add_child(key, child := _build_json_node(name, text, offset, depth + 1))
        offset = child.end
    node.end = offset + 1
    return node
