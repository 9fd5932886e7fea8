"""The project's record of which examples are held out, and of how often they have been tested on.

It contains hashes only, in `.strop/holdout.json` at the root of the repository.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

import filelock

from strop.base.errors import StropError
from strop.base.text import compute_hash
from strop.candidates.prompt import Prompt
from strop.datasets.columns import Columns
from strop.datasets.containment import split_words
from strop.datasets.deduplication import compute_signatures, match_signatures
from strop.datasets.examples import Example
from strop.datasets.fingerprints import compute_example_keys
from strop.datasets.splits import POOL_PRECEDENCE, Pool
from strop.schemas.run import LEDGER_FORMAT, StoredLedger
from strop.schemas.validation import validate_stored_record
from strop.statistics.bootstrap import ALPHA
from strop.tasks.project import find_project_root

MIN_OVERLAP = 0.1  # two tests use the same rows if they share this fraction of the smaller one
MIN_SENTENCE_WORDS = 5


@dataclass(frozen=True)
class HoldoutUse:
    """One use of the test rows."""

    earlier_use_count: int

    @property
    def alpha(self) -> float:
        """The two-sided significance level of this use.

        The levels of all uses sum to 2 * ALPHA. Only one tail claims a gain, so by the union bound
        the probability of any false claim is at most ALPHA.
        """
        number = self.earlier_use_count + 1
        if number <= 3:
            return ALPHA if number == 1 else 0.3 * ALPHA
        return 1.6 * ALPHA / (number * (number + 1))  # sums to 0.4 * ALPHA from the fourth use


@dataclass
class HoldoutLedger:
    pools: dict[str, Pool] = field(default_factory=dict)  # by example key
    # MinHash signatures in hexadecimal by example key, outside the test pool
    signatures: dict[str, str] = field(default_factory=dict)
    uses: dict[str, list[str]] = field(default_factory=dict)  # example keys by use id, oldest first
    optimized_texts: set[str] = field(default_factory=set)  # hashes of what searches wrote
    run_ids: set[str] = field(default_factory=set)  # the runs whose splits are in `pools`

    def add_assignments(self, run_id: str, pools: Mapping[Example, Pool], columns: Columns) -> None:
        """Record `pools`. An example that was trained or validated on keeps its pool."""
        self.run_ids.add(run_id)
        keys = compute_example_keys(pools, columns)
        for example, pool in pools.items():
            self.pools |= {k: pool for k in keys[example] if self.pools.get(k, "test") == "test"}
        seen_examples = [example for example, pool in pools.items() if pool != "test"]
        for example, signature in compute_signatures(seen_examples).items():
            self.signatures[keys[example][0]] = signature.hex()

    def find_pools(self, examples: Sequence[Example], columns: Columns) -> dict[Example, Pool]:
        """Return the recorded pool of each of `examples` that has one.

        An unrecorded example that is a near duplicate of a removed training or validation example
        is an edit of it, and inherits its pool.
        """
        if not self.pools:
            return {}
        keys = compute_example_keys(examples, columns)
        pools: dict[Example, Pool] = {}
        removed_keys = sorted(self.signatures.keys() - {key for key, *_ in keys.values()})
        if removed_keys:
            signatures = [bytes.fromhex(self.signatures[key]) for key in removed_keys]
            for example, index in match_signatures(examples, signatures).items():
                pools[example] = self.pools[removed_keys[index]]
        for example, example_keys in keys.items():
            if recorded := [self.pools[key] for key in example_keys if key in self.pools]:
                pools[example] = max(recorded, key=POOL_PRECEDENCE.index)
        return pools

    def get_use(self, keys: Set[str], use_id: str | None = None) -> HoldoutUse:
        """Count the uses that overlap `keys`, up to `use_id` if that has been recorded."""
        count = 0
        for earlier_id, earlier_keys in self.uses.items():
            if earlier_id == use_id:
                break
            shared_count = sum(key in keys for key in earlier_keys)
            count += shared_count >= max(1, MIN_OVERLAP * min(len(keys), len(earlier_keys)))
        return HoldoutUse(count)

    def add_use(self, keys: Set[str], use_id: str) -> HoldoutUse:
        """Record a test on `keys`. Recording the same `use_id` again returns the same use."""
        self.uses.setdefault(use_id, sorted(keys))
        return self.get_use(keys, use_id)

    def add_optimized_prompt(self, original: Prompt, candidate: Prompt) -> None:
        self.optimized_texts |= _hash_texts(candidate) - _hash_texts(original)

    def is_optimized(self, prompt: Prompt) -> bool:
        """Whether `prompt` is a search's candidate, or has a sentence that a search added."""
        return not self.optimized_texts.isdisjoint(_hash_texts(prompt))


def read_ledger() -> HoldoutLedger:
    """Return the project's ledger, which is empty before the first run.

    Raises `StropError` if the file cannot be read or parsed.
    """
    path = _get_ledger_path()
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > LEDGER_FORMAT:
            raise StropError(f"{path} was written by a newer Strop. Upgrade to open it.")
        stored = validate_stored_record(StoredLedger, content, path)
        return HoldoutLedger(
            stored["pools"],
            stored["signatures"],
            stored["uses"],
            set(stored["optimized_texts"]),
            set(stored["run_ids"]),
        )
    except FileNotFoundError, NotADirectoryError:
        return HoldoutLedger()
    except OSError as error:
        raise StropError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise StropError(
            f"{path} is damaged: {error!r}. Delete it, and Strop rebuilds it from strop-runs/."
        ) from error


@contextlib.contextmanager
def update_ledger() -> Iterator[HoldoutLedger]:
    """Yield the project's ledger under an exclusive lock, and then write it atomically.

    Raises `StropError` if the ledger's directory is not writable.
    """
    path = _get_ledger_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            if not (ignore_file := path.with_name(".gitignore")).exists():
                ignore_file.write_text("*\n", encoding="utf-8")
            yield (ledger := read_ledger())
            stored: StoredLedger = {
                "format": LEDGER_FORMAT,
                "pools": ledger.pools,
                "signatures": ledger.signatures,
                "uses": ledger.uses,
                "optimized_texts": sorted(ledger.optimized_texts),
                "run_ids": sorted(ledger.run_ids),
            }
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps(stored), encoding="utf-8")
            partial.replace(path)
    except OSError as error:
        raise StropError(
            f"Cannot write {path}, which records the uses of the test rows: {error.strerror}. "
            "Set STROP_PROJECT_DIR to a writable directory."
        ) from error


def _get_ledger_path() -> Path:
    return find_project_root() / ".strop" / "holdout.json"


def _hash_texts(prompt: Prompt) -> set[str]:
    """Hashes of the whole prompt and of each sentence, which survive escaping and later edits."""
    sentences = map(split_words, re.split(r"[.!?\n\u3002]", prompt.instructions))
    texts = [split_words(prompt.text), *(s for s in sentences if len(s) >= MIN_SENTENCE_WORDS)]
    return {compute_hash(text)[:16] for text in texts}
