"""The ledger's significance levels and use counts."""

from concurrent.futures import ThreadPoolExecutor

from strop.storage.holdout_ledger import HoldoutLedger, HoldoutUse, update_ledger


def test_alpha_schedule_bounds_total_one_sided_error():
    alphas = [HoldoutUse(count).alpha for count in range(10_000)]
    assert alphas[0] == 0.05
    assert alphas == sorted(alphas, reverse=True)
    assert 0.0499 < sum(alphas) / 2 <= 0.05


def test_use_counts_only_overlapping_tests():
    ledger = HoldoutLedger()
    keys = [str(number) for number in range(200)]
    ledger.add_use(set(keys[:100]), "first")
    assert ledger.get_use(set(keys[50:150])).earlier_use_count == 1
    assert ledger.get_use(set(keys[99:])).earlier_use_count == 0


def test_concurrent_uses_receive_distinct_alpha_levels():
    def record_use(number):
        with update_ledger() as ledger:
            return ledger.add_use({"key"}, str(number)).earlier_use_count

    with ThreadPoolExecutor(4) as executor:
        assert sorted(executor.map(record_use, range(8))) == list(range(8))
