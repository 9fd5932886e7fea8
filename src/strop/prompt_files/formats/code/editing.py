"""Changes the text of a string expression, and verifies the change by parsing the file again."""

import itertools
import re
from collections.abc import Iterator, Sequence

lazy from rapidfuzz.distance import Indel

from strop.prompt_files.formats.code.expression import ExpressionLister, Fragment, StringExpression
from strop.prompt_files.literal import Literal
from strop.prompt_files.source import Splice, UnrepresentableEditError, apply_splices

_TOKEN = re.compile(r"\w+|\W")


def compute_splices(
    source: str,
    expression: StringExpression,
    segment_texts: list[str],
    list_expressions: ExpressionLister,
) -> list[Splice]:
    """Returns the splices to the file's `source` that give `expression` the `segment_texts`.

    `list_expressions` parses the file's language. Raises `UnrepresentableEditError` if a text has
    no literal to go into, or if the literal's quotes cannot contain it.
    """
    segments = zip(expression.segments, segment_texts, strict=True)
    changes = [
        (fragment, value)
        for fragments, text in segments
        for fragment, value in zip(fragments, _distribute_text(fragments, text), strict=True)
        if value != fragment.value
    ]
    if not changes:
        return []
    expected = _summarize_file(source, list_expressions)
    if expected is None:
        raise UnrepresentableEditError
    expected[1][expression.name] = segment_texts
    for splices in _generate_splices(changes):
        if _summarize_file(apply_splices(source, splices), list_expressions) == expected:
            return splices
    raise UnrepresentableEditError


def _distribute_text(fragments: Sequence[Fragment], text: str) -> list[str]:
    """Splits `text` among concatenated `fragments`, so that unchanged words stay in theirs."""
    if not fragments:
        if text:
            raise UnrepresentableEditError
        return []
    old_tokens = [_TOKEN.findall(fragment.value or "") for fragment in fragments]
    owners = [index for index, tokens in enumerate(old_tokens) for _ in tokens] or [0]
    new_tokens, values = _TOKEN.findall(text), [""] * len(fragments)
    for operation in Indel.opcodes(list(itertools.chain(*old_tokens)), new_tokens):
        for offset, token in enumerate(new_tokens[operation.dest_start : operation.dest_end]):
            old_index = operation.src_start + (offset if operation.tag == "equal" else 0)
            values[owners[min(old_index, len(owners) - 1)]] += token
    return values


def _generate_splices(changes: Sequence[tuple[Fragment, str]]) -> Iterator[list[Splice]]:
    """First with only the changed words escaped, and then with whole fragments escaped."""
    yield [
        splice
        for fragment, new in changes
        for splice in _build_literal(fragment).compute_splices(new)
    ]
    yield [(f.start, f.start + len(f.raw), _encode_fragment(f, new)) for f, new in changes]


def _encode_fragment(fragment: Fragment, value: str) -> str:
    return (fragment.quoting.escape_text_strictly or fragment.quoting.escape)(value)


def _build_literal(fragment: Fragment) -> Literal:
    return Literal(
        fragment.value or "",
        fragment.start,
        fragment.raw,
        fragment.quoting.decode,
        fragment.quoting.escape,
        lambda new: [_encode_fragment(fragment, new)],
    )


def _summarize_file(
    source: str, list_expressions: ExpressionLister
) -> tuple[str, dict[str, list[str]]] | None:
    """The code outside all fragments, and each expression's text. None for a syntax error."""
    if (expressions := list_expressions(source)) is None:
        return None
    deletions = [(f.start, f.start + len(f.raw), "") for e in expressions for f in e.fragments]
    return apply_splices(source, deletions), {e.name: e.segment_texts for e in expressions}
