"""Groups near-duplicate examples, so that memorization cannot pass the holdout test."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
lazy from rensa import RMinHash

from strop.base.disjoint_set import DisjointSet
from strop.base.text import MAX_VOCABULARY_CHARS, tokenize_words, truncate_middle
from strop.datasets.examples import Example

MIN_WORDS = 5  # shorter inputs are similar by chance
MIN_SIMILARITY = 0.8  # Jaccard similarity of the words
# This share of a cluster must have the same target. With less, the small differences between its
# examples determine the target, so they are not duplicates.
MIN_TARGET_AGREEMENT = 0.8
SLOT_COUNT, BAND_SIZE = 64, 4  # MinHash sketches are compared if they agree on one band of slots
CHUNK_SIZE = 5000
# Below MIN_SIMILARITY: correcting one word in an input of ten leaves a similarity of only 0.82.
MIN_EDITED_SIMILARITY = 0.7

# A number that stands alone, or three or more digits inside a code.
_NUMBER = re.compile(r"\d(?:\d\d+|(?<!\w\d)\d*\b)")


def group_near_duplicates(examples_by_file: list[list[Example]]) -> list[list[Example]]:
    """Returns `examples_by_file` with near duplicates in one group. Ids must count up from 0."""
    examples = [example for file_examples in examples_by_file for example in file_examples]
    groups = DisjointSet(len(examples))
    for example in examples:
        groups.merge_sets(example.id, example.group)
    for cluster in _find_clusters(examples):
        # An unlabelled example joins its labelled copies, or it could leak a test example.
        targets = Counter(example.target for example in cluster if example.target) or Counter([""])
        [(common_target, count)] = targets.most_common(1)
        # If most examples are similar, they share a template and are not duplicates.
        if 2 * len(cluster) <= len(examples) and count >= MIN_TARGET_AGREEMENT * targets.total():
            first_id_by_target: dict[str, int] = {}
            for example in cluster:
                target = example.target or common_target
                groups.merge_sets(example.id, first_id_by_target.setdefault(target, example.id))
    return [
        [
            e if (root := groups.find_root(e.id)) == e.group else replace(e, group=root)
            for e in file_examples
        ]
        for file_examples in examples_by_file
    ]


def compute_signatures(examples: Sequence[Example]) -> dict[Example, bytes]:
    """Return the low byte of each MinHash slot, for those of `examples` that have enough words."""
    long_examples, matrix = _compute_sketches(examples)
    return {e: row.tobytes() for e, row in zip(long_examples, matrix.astype(np.uint8), strict=True)}


def match_signatures(
    examples: Sequence[Example], signatures: Sequence[bytes]
) -> dict[Example, int]:
    """Map each of `examples` that is a near duplicate of one of `signatures` to that one's index.

    A signature that matches several groups describes a template, and is ignored.
    """
    long_examples, matrix = _compute_sketches(examples)
    stored = np.frombuffer(b"".join(signatures), np.uint8).reshape(-1, SLOT_COUNT)
    combined = np.concatenate([stored, matrix.astype(np.uint8)]).astype(np.uint32)
    current, matches = combined[len(stored) :], defaultdict[int, set[Example]](set)
    for start in range(0, SLOT_COUNT, BAND_SIZE):
        first_indices = _find_first_equal_rows(combined[:, start : start + BAND_SIZE])[
            len(stored) :
        ]
        indices = np.flatnonzero(first_indices < len(stored))
        similarities = (current[indices] == stored[first_indices[indices]]).mean(axis=1)
        for index in indices[similarities >= MIN_EDITED_SIMILARITY].tolist():
            matches[int(first_indices[index])].add(long_examples[index])
    return {
        example: signature_index
        for signature_index, members in sorted(matches.items())
        if len({member.group for member in members}) == 1
        for example in members
    }


def _compute_sketches(examples: Sequence[Example]) -> tuple[list[Example], NDArray[np.uint32]]:
    """Return the examples that have enough words, and a matrix of their MinHash sketches."""
    long_examples, sketches = list[Example](), [np.empty((0, SLOT_COUNT), np.uint32)]
    for start in range(0, len(examples), CHUNK_SIZE):
        chunk = {
            e: tokens
            for e in examples[start : start + CHUNK_SIZE]
            if (tokens := _tokenize_masked_text(e.text))
        }
        long_examples += chunk
        digests = RMinHash.digests_from_token_sets(list(chunk.values()), SLOT_COUNT, 0)
        sketches.append(np.array(digests, np.uint32).reshape(-1, SLOT_COUNT))
    return long_examples, np.concatenate(sketches)


def _find_clusters(examples: list[Example]) -> Iterator[list[Example]]:
    """Yields clusters of inputs that differ only in numbers, then that share most words."""
    long_examples, matrix = _compute_sketches(examples)
    similar_sets = DisjointSet(len(long_examples))
    yield from _group_by_key(long_examples, _find_first_equal_rows(matrix).tolist())
    for start in range(0, SLOT_COUNT, BAND_SIZE):
        first_indices = _find_first_equal_rows(matrix[:, start : start + BAND_SIZE])
        indices = np.flatnonzero(first_indices != np.arange(len(long_examples)))
        for index in indices[
            (matrix[indices] == matrix[first_indices[indices]]).mean(axis=1) >= MIN_SIMILARITY
        ].tolist():
            similar_sets.merge_sets(index, int(first_indices[index]))
    yield from _group_by_key(long_examples, map(similar_sets.find_root, range(len(long_examples))))


def _tokenize_masked_text(text: str) -> list[str]:
    """Returns the words of `text` with each number as 0, or [] if under `MIN_WORDS` are not
    numbers.
    """
    masked, number_count = _NUMBER.subn("0", truncate_middle(text, MAX_VOCABULARY_CHARS))
    words = tokenize_words(masked)
    return words if len(words) - number_count >= MIN_WORDS else []


def _find_first_equal_rows(matrix: NDArray[np.uint32]) -> NDArray[np.intp]:
    """Returns, for each row of `matrix`, the index of the first row that equals it."""
    hash_multipliers = np.random.default_rng(0).integers(
        2**63, size=matrix.shape[1], dtype=np.uint64
    )
    _, first_indices, inverse_indices = np.unique(
        matrix @ hash_multipliers, return_index=True, return_inverse=True
    )
    return np.asarray(first_indices[inverse_indices])


def _group_by_key(examples: list[Example], keys: Iterable[int]) -> Iterator[list[Example]]:
    clusters = defaultdict(list)
    for example, key in zip(examples, keys, strict=True):
        clusters[key].append(example)
    return (cluster for cluster in clusters.values() if len(cluster) > 1)
