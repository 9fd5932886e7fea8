"""Lists the string expressions of a tree-sitter syntax tree, for any language."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

lazy import tree_sitter

from strop.prompt_files.formats.code.expression import (
    Fragment,
    Part,
    Quoting,
    StringExpression,
    assign_unique_names,
    join_names,
)


class FileText:
    """A file's `text`, addressed by tree-sitter's UTF-8 byte offsets."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._byte_offsets: Sequence[int] = (
            range(len(text) + 1)
            if text.isascii()
            else list(itertools.accumulate(map(len, map(str.encode, text)), initial=0))
        )

    def create_fragment(self, start_byte: int, end_byte: int, quoting: Quoting) -> Fragment:
        start, end = (bisect.bisect_left(self._byte_offsets, b) for b in (start_byte, end_byte))
        return Fragment(start, self._text[start:end], quoting)


@dataclass(frozen=True)
class Grammar:
    string_types: frozenset[str]
    skipped_types: frozenset[str]  # nodes whose strings are code, such as imports
    name_fields: Mapping[str, str]  # for each node type that names its contents, the name's field
    get_item_name: Callable[[tree_sitter.Node, int], str]  # for a parent and a child's index
    split_string: Callable[[tree_sitter.Node, FileText], list[Part]]


def get_node_text(node: tree_sitter.Node | None) -> str:
    """The source code of `node`, or an empty string for None."""
    return (node.text or b"").decode() if node else ""


def list_tree_expressions(
    text: str, language: object, grammar: Grammar
) -> list[StringExpression] | None:
    """The string expressions of `text` in the tree-sitter `language`. None for a syntax error."""
    tree = tree_sitter.Parser(tree_sitter.Language(language)).parse(text.encode())
    if tree.root_node.has_error:
        return None
    return assign_unique_names(_walk_tree(tree.root_node, FileText(text), grammar))


def _walk_tree(
    root: tree_sitter.Node, file: FileText, grammar: Grammar
) -> Iterator[StringExpression]:
    stack = [(root, "")]
    while stack:
        node, name = stack.pop()
        if node.type in grammar.skipped_types:
            continue
        operands = _list_operands(node)
        if any(operand.type in grammar.string_types for operand in operands):
            parts, children = list[Part](), list[tree_sitter.Node]()
            for operand in operands:
                is_string = operand.type in grammar.string_types
                parts += (
                    grammar.split_string(operand, file) if is_string else [get_node_text(operand)]
                )
                children += operand.named_children if is_string else [operand]
            yield StringExpression(name, parts)
            stack += [(child, name) for child in reversed(children)]
        elif operands != [node]:
            stack += [(operand, name) for operand in reversed(operands)]
        else:
            stack += reversed(list(_list_named_children(node, name, grammar)))


def _list_named_children(
    node: tree_sitter.Node, name: str, grammar: Grammar
) -> Iterator[tuple[tree_sitter.Node, str]]:
    field = grammar.name_fields.get(node.type)
    key = node.child_by_field_name(field) if field else None
    key_text = get_node_text(key).strip("'\"").removeprefix("this.")
    if all(word.replace("$", "_").isidentifier() for word in key_text.replace("-", ".").split(".")):
        name = join_names(name, key_text)
    for index, child in enumerate(list_code_children(node)):
        if child != key:
            yield child, join_names(name, grammar.get_item_name(node, index))


def list_code_children(node: tree_sitter.Node) -> list[tree_sitter.Node]:
    """Returns the named children of `node`, without comments."""
    return [child for child in node.named_children if child.type != "comment"]


def _list_operands(root: tree_sitter.Node) -> list[tree_sitter.Node]:
    """The operands of a chain of `+`, from left to right. Any other node is its only operand."""
    operands, stack = list[tree_sitter.Node](), [root]
    while stack:
        node = stack.pop()
        is_sum = (
            node.type == "binary_expression"
            and get_node_text(node.child_by_field_name("operator")) == "+"
        )
        if is_sum or node.type == "parenthesized_expression":
            stack += reversed(list_code_children(node))
        else:
            operands.append(node)
    return operands
