"""A string expression in any language: fragments of text, with interpolations between them."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from strop.candidates.templates.base import NAME

_VARIABLE = re.compile(rf"(?:\$?\{{)?\s*(?:this\.|self\.)?({NAME})\s*\}}?")


@dataclass(frozen=True)
class Quoting:
    decode: Callable[[str], str | None]  # None if the source text is invalid inside these quotes
    escape: Callable[[str], str]
    # For a whole fragment, if `escape` is not valid next to every neighbouring character.
    escape_text_strictly: Callable[[str], str] | None = None


@dataclass(frozen=True)
class Fragment:
    """Source text inside quotes. It contains no delimiter and no interpolation."""

    start: int  # a character offset in the file
    raw: str
    quoting: Quoting

    @cached_property
    def value(self) -> str | None:
        return self.quoting.decode(self.raw)


Part = Fragment | str  # a str is the source code of an interpolation


@dataclass(frozen=True)
class StringExpression:
    name: str  # the NAME of FILE:NAME. It depends only on code, so an edit does not change it.
    parts: Sequence[Part]

    @property
    def fragments(self) -> list[Fragment]:
        return [part for part in self.parts if isinstance(part, Fragment)]

    @property
    def segments(self) -> list[list[Fragment]]:
        """The fragments before, between and after the interpolations."""
        segments: list[list[Fragment]] = [[]]
        for part in self.parts:
            if isinstance(part, Fragment):
                segments[-1].append(part)
            else:
                segments.append([])
        return segments

    @property
    def segment_texts(self) -> list[str]:
        return ["".join(fragment.value or "" for fragment in segment) for segment in self.segments]

    @property
    def interpolations(self) -> list[str]:
        return [part for part in self.parts if isinstance(part, str)]

    @property
    def placeholders(self) -> list[str]:
        """A `{name}` for each interpolation, which occurs in no fragment.

        Only equal code shares a placeholder.
        """
        literal_text, placeholders = "".join(self.segment_texts), dict[str, str]()
        for code in dict.fromkeys(self.interpolations):
            words = re.findall(r"[A-Za-z][A-Za-z0-9]*", code)[:4]
            name = get_variable_name(code) or "_".join(words) or "value"
            names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
            placeholders[code] = next(
                placeholder
                for placeholder in (f"{{{name}}}" for name in names)
                if placeholder not in placeholders.values() and placeholder not in literal_text
            )
        return [placeholders[code] for code in self.interpolations]

    @property
    def text(self) -> str:
        """The value, with the `placeholders` in place of the interpolations."""
        return interleave_texts(self.segment_texts, self.placeholders)


def get_variable_name(code: str) -> str:
    """Returns the dotted name that the interpolation `code` prints, or "" for other code."""
    match = _VARIABLE.fullmatch(code)
    return match[1] if match else ""


def interleave_texts(segment_texts: Sequence[str], placeholders: Sequence[str]) -> str:
    """Returns `segment_texts` joined, with one of `placeholders` between each two."""
    pairs = zip(segment_texts, [*placeholders, ""], strict=True)
    return "".join(itertools.chain.from_iterable(pairs))


# Takes a file's text. Returns None for a syntax error.
ExpressionLister = Callable[[str], list[StringExpression] | None]


def assign_unique_names(expressions: Iterable[StringExpression]) -> list[StringExpression]:
    """The decodable `expressions`. Repeats of a name become `name#2`, `name#3` and so on."""
    counts, result = Counter[str](), list[StringExpression]()
    for expression in expressions:
        name = expression.name or "string"
        counts[name] += 1
        if all(fragment.value is not None for fragment in expression.fragments):
            suffix = f"#{counts[name]}" if counts[name] > 1 else ""
            result.append(replace(expression, name=name + suffix))
    return result


def select_by_name[T](named_values: Sequence[tuple[str, T]], key: str) -> list[T]:
    """Returns the `named_values` named `key`, or else those whose dotted name ends in it."""
    matches = [value for name, value in named_values if name == key]
    return matches or [value for name, value in named_values if name.endswith(f".{key}")]


def join_names(prefix: str, name: str) -> str:
    """The dotted name of `name` inside `prefix`. Either can be empty."""
    return ".".join(filter(None, (prefix, name)))
