"""Splits examples into training, validation and test by a hash of their content.

Each group belongs to one pool, whatever the order of the rows, the other rows, the seed or the
budget. A split is a prefix of its pool in hash order, with people's labels and real inputs first.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from strop.base.errors import StropError
from strop.base.text import normalize_text, to_text
from strop.datasets.columns import Columns
from strop.datasets.examples import MAX_STRAY_SHARE, Example
from strop.datasets.fingerprints import compute_example_keys, hash_text
from strop.datasets.provenance import has_generated_input
from strop.datasets.table import Warn, format_row_numbers

type Pool = Literal["train", "val", "test"]

POOL_PRECEDENCE: tuple[Pool, ...] = ("test", "val", "train")  # in a conflict, the last one wins
MIN_GROUPS = 12
# Changing a share or the hash function moves rows between the pools of existing projects.
POOL_SHARES: dict[Pool, float] = {"test": 0.4, "val": 0.25, "train": 0.35}
# A small dataset is rebalanced until each pool has this many groups, or its share if that is less.
MIN_POOL_GROUPS: dict[Pool, int] = {"test": 10, "val": 6, "train": 6}
MIN_TEACHING_GROUPS = 16  # human-labelled groups that show a teacher how to label the others
SUFFICIENT_TEST_SIZE = 100  # human-labelled rows, beyond which a test needs no model's labels


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    val: list[Example]
    test: list[Example]


def get_default_pool(key: str) -> Pool:
    """Return the pool that the first 32 bits of `key` select."""
    position = int(key[:8], 16) / 2**32
    if position < POOL_SHARES["test"]:
        return "test"
    return "val" if position < POOL_SHARES["test"] + POOL_SHARES["val"] else "train"


def assign_pools(
    files: Splits,
    columns: Columns,
    *,
    history: Mapping[Example, Pool],
    untestable_groups: Collection[int],
    is_pinned: Callable[[Example], bool],
    warn: Warn,
) -> Splits:
    """Return the three pools, each in hash order.

    `files` contains the data file in `train`, and the --val and --test files if there are any.
    `history` maps examples to their pools in earlier runs, and overrides the hash.
    `untestable_groups` stay out of the test pool. Pinned examples go to validation.
    Raises `StropError` if a pool would be empty.
    """
    examples = [*files.train, *files.val, *files.test]
    keys = {e: key for e, (key, *_) in compute_example_keys(examples, columns).items()}
    group_history = _merge_group_history(history, untestable_groups)

    val = _drop_holdout_groups(files.val, files.test, "validation", warn)
    data = _drop_holdout_groups(files.train, val + files.test, "training", warn)
    test = _drop_seen_groups(files.test, group_history, warn)
    group_count = len({example.group for example in data})
    if group_count < (2 if val and test else MIN_GROUPS):
        raise StropError(
            f"Too few rows: the data has {group_count} distinct examples or groups to train on, "
            f"and a split needs at least {MIN_GROUPS}. Thirty or more is a sensible start."
        )

    pinned = [example for example in data if is_pinned(example)]
    pinned_groups = {example.group for example in pinned}
    data = [example for example in data if example.group not in pinned_groups]
    pools: dict[Pool, list[Example]] = {"test": test, "val": val, "train": []}
    open_pools = [pool for pool, members in pools.items() if not members]
    group_keys = _compute_group_keys(data, keys, columns)
    fixed_pools = _assign_human_groups(data, group_keys, group_history) | group_history
    group_pools = _assign_groups(group_keys, fixed_pools, open_pools)
    for example in data:
        pool = group_pools[example.group]
        # A test example whose group has merged with a training group is used for neither.
        is_merged = history.get(example) == "test" != pool and "test" in open_pools
        if not is_merged:
            pools[pool].append(example)
    pools["val"] += pinned
    _check_pools(pools, has_seen_groups=bool(group_history))
    # The last 32 bits of a key are independent of those that select the pool.
    ordered = {
        pool: sorted(members, key=lambda e: (_rank_provenance(e), keys[e][8:], e.target))
        for pool, members in pools.items()
    }
    test = _select_best_provenance(ordered["test"]) if "test" in open_pools else ordered["test"]
    return Splits(ordered["train"], ordered["val"], test)


def select_teaching_examples(
    examples: list[Example], columns: Columns, history: Mapping[Example, Pool]
) -> list[Example]:
    """Return the human-labelled `examples` that a teacher may read while it labels the others.

    They are those that `assign_pools` trains on, given the same `columns` and `history`, so no
    model label derives from a test label.
    """
    keys = {e: key for e, (key, *_) in compute_example_keys(examples, columns).items()}
    group_keys, pools = (
        _compute_group_keys(examples, keys, columns),
        _merge_group_history(history, ()),
    )
    pools = _assign_human_groups(examples, group_keys, pools) | pools
    return [
        example
        for example in examples
        if example.has_human_label
        and (pools.get(example.group) or get_default_pool(group_keys[example.group])) == "train"
    ]


def select_seed_examples(
    examples: list[Example], columns: Columns, history: Mapping[Example, Pool]
) -> list[Example]:
    """Return the `examples` that a teacher may read while it writes inputs like them.

    They are the training pool under `columns` and `history`, extended to `MIN_TEACHING_GROUPS`
    human-labelled groups, and as many groups in all.
    """
    keys = {e: key for e, (key, *_) in compute_example_keys(examples, columns).items()}
    group_keys, pools = (
        _compute_group_keys(examples, keys, columns),
        _merge_group_history(history, ()),
    )
    human_groups = {example.group for example in examples if example.has_human_label}
    for groups in (human_groups, group_keys):
        subset = {group: group_keys[group] for group in groups}
        pools |= _fill_default_pool("train", MIN_TEACHING_GROUPS, subset, pools, ("val", "test"))
    return [
        example
        for example in examples
        if (pools.get(example.group) or get_default_pool(group_keys[example.group])) == "train"
    ]


def truncate_splits(
    splits: Splits, val_size: int, test_size: int, is_required: Callable[[Example], bool]
) -> Splits:
    """Return `splits` with prefixes of validation and test. The removed examples are not used.

    Validation examples that satisfy `is_required` stay, whatever their index.
    """
    val = [e for index, e in enumerate(splits.val) if index < val_size or is_required(e)]
    return Splits(splits.train, val, splits.test[:test_size])


def _compute_group_keys(
    examples: Iterable[Example], keys: Mapping[Example, str], columns: Columns
) -> dict[int, str]:
    """A group's key is the hash of its --group value, or else the least key of its examples."""
    value_keys, example_keys = defaultdict(list), defaultdict(list)
    for example in examples:
        example_keys[example.group].append(keys[example])
        if columns.group and (value := normalize_text(to_text(example.row[columns.group]))):
            value_keys[example.group].append(hash_text(value))
    return {group: min(value_keys.get(group, members)) for group, members in example_keys.items()}


def _merge_group_history(
    history: Mapping[Example, Pool], untestable_groups: Collection[int]
) -> dict[int, Pool]:
    """Return the pool that each group must stay in."""
    group_history: dict[int, Pool] = {}
    for pool in POOL_PRECEDENCE:
        group_history |= {e.group: recorded for e, recorded in history.items() if recorded == pool}
    for group in untestable_groups:
        if group_history.get(group) != "val":
            group_history[group] = "train"
    return group_history


def _assign_human_groups(
    examples: Iterable[Example], group_keys: Mapping[int, str], group_history: Mapping[int, Pool]
) -> dict[int, Pool]:
    """Return the human-labelled groups that leave their default pool, where a model labels many.

    A few must teach that model. Others leave validation for the test, which needs them most.
    """
    human_keys = {e.group: group_keys[e.group] for e in examples if e.has_human_label}
    other_count = len(group_keys) - len(human_keys)
    if other_count <= MAX_STRAY_SHARE * len(group_keys):
        return {}
    teaching_count = min(MIN_TEACHING_GROUPS, other_count)
    moves = _fill_default_pool("train", teaching_count, human_keys, group_history, ("val", "test"))
    fixed_pools = {**group_history, **moves}
    return moves | _fill_default_pool(
        "test", SUFFICIENT_TEST_SIZE, human_keys, fixed_pools, ["val"]
    )


def _fill_default_pool(
    pool: Pool,
    size: int,
    group_keys: Mapping[int, str],
    fixed_pools: Mapping[int, Pool],
    sources: Collection[Pool],
) -> dict[int, Pool]:
    """Return the moves from `sources` that give `pool` `size` groups, the nearest in hash first."""
    groups = sorted(group_keys, key=group_keys.__getitem__, reverse=pool == "train")
    pools = {g: fixed_pools.get(g) or get_default_pool(group_keys[g]) for g in groups}
    missing_count = size - Counter(pools.values())[pool]
    movable_groups = [g for g in groups if g not in fixed_pools and pools[g] in sources]
    return dict.fromkeys(movable_groups[: max(0, missing_count)], pool)


def _rank_provenance(example: Example) -> tuple[bool, bool]:
    """Real inputs sort before generated ones, and then people's labels before a model's."""
    return has_generated_input(example.row), not example.has_human_label


def _select_best_provenance(test: list[Example]) -> list[Example]:
    """Return the sorted `test` without its less trustworthy examples, if the others suffice."""
    best = [e for e in test if _rank_provenance(e) == _rank_provenance(test[0])]
    return best if len(best) >= min(SUFFICIENT_TEST_SIZE, len(test) / 2) else test


def _assign_groups(
    group_keys: Mapping[int, str], group_history: Mapping[int, Pool], open_pools: list[Pool]
) -> dict[int, Pool]:
    """Assign each group to one of `open_pools`: those that no file of the user's fills."""
    groups = sorted(group_keys, key=group_keys.__getitem__)
    assignments: dict[int, Pool] = {}
    for group in groups:
        pool = group_history.get(group) or get_default_pool(group_keys[group])
        assignments[group] = pool if pool in open_pools else "train"
    sizes = Counter(assignments.values())
    min_sizes = {
        pool: min(MIN_POOL_GROUPS[pool], round(POOL_SHARES[pool] * len(groups)))
        for pool in open_pools
    }

    def fill_pool(pool: Pool, movable_groups: list[int]) -> None:
        # Hash order runs from test to training, so the groups nearest to the pool move first.
        for group in reversed(movable_groups) if pool == "train" else movable_groups:
            source = assignments[group]
            if sizes[pool] < min_sizes[pool] and sizes[source] > min_sizes[source]:
                assignments[group] = pool
                sizes.update({pool: 1, source: -1})

    for pool in open_pools:
        fill_pool(pool, [group for group in groups if group not in group_history])
        if pool != "test" and not sizes[pool]:
            fill_pool(pool, [group for group in groups if assignments[group] != "test"])
    return assignments


def _check_pools(pools: Mapping[Pool, list[Example]], has_seen_groups: bool) -> None:
    if all(pools.values()):
        return
    if not has_seen_groups:
        raise StropError("Too few rows are left to train and test on besides the must-pass ones.")
    if not pools["test"]:
        raise StropError(
            "No row can be a test row: the prompt contains each row or its group, or an earlier "
            "run in this project trained or validated on it. Add new rows, or give them as --test."
        )
    raise StropError(
        "Too few rows are left to train and validate on: earlier runs in this project reserved "
        "the others for the test. Add new rows."
    )


def _drop_seen_groups(
    test: list[Example], group_history: Mapping[int, Pool], warn: Warn
) -> list[Example]:
    seen_groups = {group for group, pool in group_history.items() if pool != "test"}
    if row_numbers := [example.number for example in test if example.group in seen_groups]:
        reason = "the prompt contains them, or an earlier run trained or validated on them"
        if len(row_numbers) == len(test):
            raise StropError(f"No row of --test is held out: {reason}. Give new rows as --test.")
        warn(f"Left out test {format_row_numbers(row_numbers)}: {reason}.")
    return [example for example in test if example.group not in seen_groups]


def _drop_holdout_groups(
    examples: list[Example], held_out: list[Example], name: str, warn: Warn
) -> list[Example]:
    groups = {example.group for example in held_out}
    if row_numbers := [example.number for example in examples if example.group in groups]:
        if len(row_numbers) == len(examples):
            raise StropError(f"Every {name} row shares its input or group with a held-out row.")
        warn(
            f"Left out {name} {format_row_numbers(row_numbers)}: "
            "the same input or group is held out."
        )
    return [example for example in examples if example.group not in groups]
