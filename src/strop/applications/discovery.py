"""Finds the literals and files of a repository that an application's requests came from."""

import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from strop.applications.prompt_matching import MIN_COVERAGE, TEMPLATE_CODE, normalize_whitespace
from strop.applications.repository_texts import list_file_texts, list_repository_files

MAX_FILE_BYTES = 1 << 20
MIN_MATCH_CHARS = 20  # a shorter match counts only if it is a complete request text

_BOUNDARY = "\0"  # delimits request texts, and replaces the text that has a known origin
_TEST_PATH = re.compile(r"(?:^|[/._-])(?:tests?|specs?|fixtures?|mocks?|docs?)[/._-]")
_LIST_INDEX = re.compile(r"(?<=[:.])\d+(?![^.])")
_WORD_TABLE = bytes(byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256))

Pieces = tuple[str, ...]  # the constant parts of a template, with normalized whitespace


@dataclass(frozen=True)
class RecordedRollout:
    # Message contents, tool descriptions and schema descriptions, without the model's own output.
    request_texts: Sequence[str]
    row_values: Sequence[str] = ()


@dataclass(frozen=True)
class DiscoveredPrompt:
    location: str  # FILE or FILE:NAME, relative to the repository
    matched_char_count: int
    rollout_count: int  # a retrieved document usually occurs in few rollouts, and a prompt in all
    alternative_locations: Sequence[str]  # these have the same text, so any could be the origin
    is_retrieved: bool = False  # an item of a list from which a rollout sends only a few


def discover_prompts(
    root: Path, rollouts: Sequence[RecordedRollout], excluded_paths: Collection[Path] = ()
) -> list[DiscoveredPrompt]:
    """The texts under `root` that occur in the requests of `rollouts`, longest match first.

    `excluded_paths` are files or directories to skip, such as the data file. Raises StropError if
    Git cannot list the ignored files.
    """
    corpora = [_build_corpus(rollout) for rollout in rollouts]
    locations: dict[Pieces, list[str]] = defaultdict(list)
    for path, text in _read_relevant_files(root.resolve(), corpora, excluded_paths):
        for name, segments in list_file_texts(path, text):
            locations[_split_text_segments(segments)].append(f"{path}:{name}" if name else path)
    sizes = {
        pieces: max((_measure_match(pieces, corpus) for corpus in corpora), default=0)
        for pieces in locations
    }
    prompts = list[DiscoveredPrompt]()
    for pieces in sorted(filter(sizes.get, sizes), key=lambda pieces: -sizes[pieces]):
        indexes = [index for index, corpus in enumerate(corpora) if _measure_match(pieces, corpus)]
        if not indexes:  # it is only an excerpt of a longer match
            continue
        for index in indexes:
            corpora[index] = _mask_texts(corpora[index], pieces)
        first, *others = sorted(locations[pieces], key=lambda path: bool(_TEST_PATH.search(path)))
        prompts.append(DiscoveredPrompt(first, sizes[pieces], len(indexes), others))
    all_locations = [location for group in locations.values() for location in group]
    return _flag_retrieved_items(prompts, all_locations, len(rollouts))


def _flag_retrieved_items(
    prompts: Sequence[DiscoveredPrompt], all_locations: Sequence[str], rollout_count: int
) -> list[DiscoveredPrompt]:
    """Flags the items of each list of which the mean rollout sent less than half."""
    item_counts = Counter(map(_get_list_name, all_locations))
    sent_counts = Counter[str]()
    for prompt in prompts:
        sent_counts[_get_list_name(prompt.location)] += prompt.rollout_count
    sparse_lists = {
        name
        for name, sent_count in sent_counts.items()
        if item_counts[name] > 1 and 2 * sent_count < item_counts[name] * rollout_count
    }
    return [replace(p, is_retrieved=_get_list_name(p.location) in sparse_lists) for p in prompts]


def _get_list_name(location: str) -> str:
    """Returns `location` without its indexes, so that the items of a list have the same name."""
    return _LIST_INDEX.sub("*", location)


def _build_corpus(rollout: RecordedRollout) -> str:
    values = set(map(normalize_whitespace, rollout.row_values))
    texts = dict.fromkeys(map(normalize_whitespace, rollout.request_texts))
    corpus = _BOUNDARY.join(["", *(text for text in texts if text not in values), ""])
    return _mask_texts(corpus, values)


def _mask_texts(corpus: str, texts: Collection[str]) -> str:
    for text in sorted(texts, key=lambda text: (-len(text), text)):
        if len(text) >= MIN_MATCH_CHARS:
            corpus = corpus.replace(text, _BOUNDARY * 2)
    return corpus


def _split_text_segments(segments: Sequence[str]) -> Pieces:
    pieces = (piece for segment in segments for piece in TEMPLATE_CODE.split(segment))
    return tuple(filter(None, map(normalize_whitespace, pieces)))


def _measure_match(pieces: Pieces, corpus: str) -> int:
    """The number of characters of `pieces` in `corpus`, or 0 if that is too few to be a match."""
    size = sum(len(piece) for piece in pieces if piece in corpus)
    if size < MIN_COVERAGE * sum(map(len, pieces)):
        return 0
    is_complete_text = (
        len(pieces) == 1
        and " " in pieces[0]
        and pieces[0].center(len(pieces[0]) + 2, _BOUNDARY) in corpus
    )
    return size if size >= MIN_MATCH_CHARS or is_complete_text else 0


def _read_relevant_files(
    root: Path, corpora: Sequence[str], excluded_paths: Collection[Path]
) -> Iterator[tuple[str, str]]:
    """The path and text of each file that shares words with `corpora`. Only these are parsed."""
    texts = {text for corpus in corpora for text in corpus.split(_BOUNDARY)}
    word_lists = [_split_words(text.encode(errors="replace")) for text in texts]
    trigrams = {trigram for words in word_lists for trigram in _iterate_trigrams(words)}
    short_texts = {b" ".join(words) for words in word_lists if len(words) == 2}
    has_non_ascii = any(re.search(r"[^\W\x00-\x7f]", text) for text in texts)
    excluded_prefixes = tuple(f"{path.resolve()}/" for path in excluded_paths)
    for path in list_repository_files(root):
        file = f"{root}/{path}"
        if f"{file}/".startswith(excluded_prefixes):
            continue
        words = _split_words(content := _read_small_file(file))
        joined_words = b" ".join(words) if short_texts else b""
        if (
            not trigrams.isdisjoint(_iterate_trigrams(words))
            or any(text in joined_words for text in short_texts)
            or (has_non_ascii and (not content.isascii() or b"\\u" in content))
        ):
            yield path, re.sub("\r\n?", "\n", content.decode("utf-8-sig", errors="replace"))


def _read_small_file(file: str) -> bytes:
    """The content of `file`. Empty if it is large, unreadable, or not a regular file."""
    try:
        status = os.lstat(file)
        is_eligible = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES
        return Path(file).read_bytes() if is_eligible else b""
    except OSError:
        return b""


def _split_words(content: bytes) -> list[bytes]:
    return content.replace(b"\\n", b" ").translate(_WORD_TABLE).split()


def _iterate_trigrams(words: list[bytes]) -> Iterator[tuple[bytes, bytes, bytes]]:
    return zip(words, words[1:], words[2:], strict=False)
