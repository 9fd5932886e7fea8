"""Selectors on input embeddings: clusters, and the neighbourhoods of errors."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.cluster import MiniBatchKMeans
lazy from sklearn.decomposition import TruncatedSVD
lazy from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sklearn.preprocessing import normalize

from strop.base.concurrency import wrap_user_error
from strop.base.errors import StropError
from strop.slices.slice import Slice
from strop.slices.table import Mask, Table

Embed = Callable[[list[str]], Any]

SVD_DIMENSIONS = 64
MAX_ANCHORS = 200
MAX_NEIGHBOURHOODS = 40


def compute_embeddings(embed: Embed, texts: list[str]) -> NDArray[np.float32]:
    """Returns `embed(texts)` as a matrix. Raises StropError unless each has a finite vector."""
    with wrap_user_error("The embedding function"):
        vectors = np.asarray(embed(texts), dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts):
        raise StropError(
            f"embed must return a vector of numbers for each text, got shape {vectors.shape} "
            f"for {len(texts):,} texts."
        )
    if (is_invalid := ~np.isfinite(vectors)).any():
        raise StropError(f"embed must return finite numbers, got {vectors[is_invalid][0]}.")
    return vectors


def cache_embeddings(embed: Embed) -> Embed:
    """Returns a memoized `embed`, since it can be billed and a diagnosis embeds each text twice."""
    embed_cached = functools.cache(lambda texts: embed(list(texts)))
    return lambda texts: embed_cached(tuple(texts))


class _InputEmbeddings:
    """Unit vectors of the inputs: from `embed`, or else TF-IDF that is reduced by SVD."""

    def __init__(self, table: Table, embed: Embed | None) -> None:
        texts = [trace.example.text for trace in table.traces]
        vectorizer = TfidfVectorizer(max_features=20_000, token_pattern=r"\w+|[^\w\s]")
        self._weights = vectorizer.fit_transform([text or "." for text in texts])
        self._words = vectorizer.get_feature_names_out()
        if embed:
            vectors = compute_embeddings(embed, texts)
        elif min(self._weights.shape) > SVD_DIMENSIONS:
            reducer = TruncatedSVD(SVD_DIMENSIONS, n_iter=2, random_state=0)
            vectors = reducer.fit_transform(self._weights.astype(np.float32))
        else:
            vectors = self._weights.toarray()
        self.vectors = normalize(vectors)

    def build_slice(self, members: Mask) -> Slice:
        """Returns the slice of `members`, described by its three most distinctive words."""
        excess = np.ravel(self._weights[members].mean(axis=0) - self._weights.mean(axis=0))
        topics = ", ".join(f'"{word}"' for word in self._words[np.argsort(-excess)[:3]])
        return Slice((f"the input is like those that mention {topics}",), members)


def select_cluster_slices(table: Table, embed: Embed | None = None) -> Iterator[Slice]:
    """Returns the k-means clusters of `table`'s inputs, under `embed` or else TF-IDF."""
    embeddings, trace_count = _InputEmbeddings(table, embed), len(table.traces)
    cluster_count = min(24, max(2, round(math.sqrt(trace_count / 4))), trace_count)
    k_means = MiniBatchKMeans(cluster_count, n_init=3, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # clusters may outnumber the distinct inputs
        labels = k_means.fit_predict(embeddings.vectors)
    return (embeddings.build_slice(labels == label) for label in np.unique(labels))


def select_neighbour_slices(table: Table, embed: Embed | None = None) -> Iterator[Slice]:
    """Yields the neighbourhoods of `table`'s errors, under `embed` or else TF-IDF.

    The highest error rate comes first. Each overlaps the earlier ones by less than half.
    """
    embeddings, trace_count = _InputEmbeddings(table, embed), len(table.traces)
    vectors, size = embeddings.vectors, min(trace_count, max(6, trace_count // 15))
    regions = []
    for anchor in np.flatnonzero(table.errors)[:MAX_ANCHORS]:
        neighbours = np.argpartition(-(vectors @ vectors[anchor]), size - 1)[:size]
        regions.append(np.bincount(neighbours, minlength=trace_count) > 0)
    regions.sort(key=lambda region: -table.errors[region & table.train_mask].mean())
    covered = np.zeros(trace_count, dtype=bool)
    for region in regions[:MAX_NEIGHBOURHOODS]:
        if (region & covered).sum() < size / 2:
            covered |= region
            yield embeddings.build_slice(region)
