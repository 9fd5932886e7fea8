"""Identifies an example across runs by hashes of its inputs."""

import hashlib
from collections import Counter
from collections.abc import Iterable

from strop.base.text import normalize_text
from strop.chat.messages import format_cell
from strop.datasets.columns import Columns
from strop.datasets.examples import Example

MIN_IDENTIFYING_CHARS = 16  # a shorter value, such as an amount, recurs in unrelated examples


def hash_text(text: str) -> str:
    """Return a 64-bit hash of `text` in hexadecimal. Ledgers store it, so it must never change."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def compute_example_keys(examples: Iterable[Example], columns: Columns) -> dict[Example, list[str]]:
    """Return the keys of each of `examples`, ignoring case, whitespace and the order of columns.

    The first key covers all inputs. Each further key covers one long input that no other example
    has, and so identifies the example after an input column is added or removed.
    """
    inputs = {
        e: sorted(normalize_text(format_cell(e.row[name])) for name in columns.inputs)
        for e in examples
    }
    keys = {example: [hash_text("\n".join(values))] for example, values in inputs.items()}
    if len(columns.inputs) > 1:
        counts = Counter(value for values in set(map(tuple, inputs.values())) for value in values)
        for example, values in inputs.items():
            keys[example] += (
                hash_text(value)
                for value in values
                if counts[value] == 1 and len(value) >= MIN_IDENTIFYING_CHARS
            )
    return keys
