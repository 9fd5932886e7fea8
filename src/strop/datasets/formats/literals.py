"""Python literals in text cells, which is how pandas writes a list or a dict to CSV."""

import ast
import math
import re
import warnings
from typing import Any

from strop.base import limits
from strop.base.errors import StropError
from strop.base.text import replace_surrogates, truncate_middle
from strop.datasets.nested_fields import decode_cell
from strop.datasets.table import DataTable

# What distinguishes Python's notation from JSON, malformed or not, and from a set such as {1, 2}.
_PYTHON_SYNTAX = re.compile(r"'|\b(?:True|False|None|nan|np\.\w+)\b|\{\d+: ")
_STRING = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?"""
# NumPy separates items with whitespace alone, and Python would concatenate ['a' 'b'] into ['ab'].
_ITEM_END = re.compile(rf"""({_STRING}|[\]}})])(\s++(?=['"\[{{]|array\())?""")
_NUMPY_CONSTRUCTOR = re.compile(r"array|np\.(?:array|str_|bool_?|u?int\d+|float\d+)")
_NAMED_VALUES = {"nan": None, "np.True_": True, "np.False_": False}


def decode_python_literals(table: DataTable) -> None:
    """Replaces each cell that is the `repr` of a list, a dict or a set with its value, in place.

    Raises:
        StropError: A cell is malformed, in a column in which most cells are such literals.
    """
    for column in table.columns:
        literal_count, malformed = 0, []
        for row_number, row in table.rows:
            cell = row[column]
            if not isinstance(cell, str) or not (text := cell.strip()).startswith(("[", "{")):
                continue
            if not _PYTHON_SYNTAX.search(text) or not isinstance(decode_cell(text), str):
                continue
            try:
                row[column] = _parse_literal(text)
                literal_count += 1
            except SyntaxError, ValueError, RecursionError, MemoryError:
                malformed.append((row_number, text))
        if malformed and 2 * literal_count > len(table.rows):
            row_number, text = malformed[0]
            raise StropError(
                f"{table.name}, row {row_number}: column {column} contains Python literals, and "
                f"{truncate_middle(text, 80)!r} is not a valid one. "
                "Fix the cell, or export as JSON Lines."
            )


def _parse_literal(text: str) -> Any:
    source = _ITEM_END.sub(lambda match: f"{match[1]}, " if match[2] else match[1], text)
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # invalid escapes
        root = ast.parse(source, mode="eval").body
    if not isinstance(root, ast.List | ast.Dict | ast.Set):
        raise ValueError
    return _convert_node(root, depth=0)


def _convert_node(node: ast.expr | None, depth: int) -> Any:
    """Converts a literal into JSON's types. Nothing is evaluated."""
    if depth > limits.MAX_NESTING_DEPTH:
        raise ValueError
    match node:
        case ast.Constant(value=str(text)):
            return replace_surrogates(text)
        case ast.Constant(value=int() | float() | None as value):
            return None if isinstance(value, float) and not math.isfinite(value) else value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number if math.isfinite(number) else None
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [_convert_node(item, depth + 1) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {
                str(_convert_node(key, depth + 1)): _convert_node(item, depth + 1)
                for key, item in zip(keys, values, strict=True)
            }
        case ast.Call(func=name, args=[item]) if _NUMPY_CONSTRUCTOR.fullmatch(ast.unparse(name)):
            return _convert_node(item, depth + 1)
        case ast.Name() | ast.Attribute() if ast.unparse(node) in _NAMED_VALUES:
            return _NAMED_VALUES[ast.unparse(node)]
    raise ValueError
