"""What holds for every kind of count."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from itertools import pairwise, permutations
from operator import add

import numpy as np
import pyarrow.parquet as pq
import pytest
from support.kinds import CASES, take

import fourfold as ff
from fourfold.kinds import KINDS

pytestmark = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
ROWS = 300
SINGULAR = {"scores": "score", "weights": "weight", "scores_a": "score_a", "scores_b": "score_b"}


def chunks(columns, seed):
    """The rows in a new order, in pieces of any size, some of them empty."""
    random = np.random.default_rng(seed)
    order, cuts = random.permutation(ROWS), np.sort(random.integers(0, ROWS, 8))
    return [take(columns, order[a:b]) for a, b in pairwise([0, 0, 1, *cuts.clip(1), ROWS])]


def test_every_kind_is_listed_and_tells_rows_apart(case):
    assert {each.kind for each in CASES.values()} == set(KINDS)
    one, other = (case.counted(case.columns(seed, ROWS)).snapshot() for seed in (0, 1))
    assert one != other
    assert one.rows + sum(one.skipped.values()) == ROWS * case.size


@pytest.mark.parametrize("seed", range(3))
def test_any_chunking_and_order_of_rows(case, seed):
    columns, counter = case.columns(seed, ROWS), case.counter()
    for number, chunk in enumerate(chunks(columns, seed)):
        counter.update(**chunk)
        if number % 3 == seed:
            counter.snapshot()
    assert counter.snapshot() == case.counted(columns).snapshot()


def test_row_by_row(case):
    columns, counter = case.columns(0, 60), case.counter()
    for row in range(60):
        counter.add(**{SINGULAR.get(name, name): x for name, x in take(columns, row).items()})
    assert counter.snapshot() == case.counted(columns).snapshot()


def test_any_threads(case):
    columns, counter = case.columns(0, ROWS), case.counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda chunk: counter.update(**chunk), chunks(columns, 0) * 5))
    assert counter.snapshot() == case.counted(*[columns] * 5).snapshot()


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_merging(case, seed):
    columns = case.columns(seed, ROWS)
    whole = case.counted(columns).snapshot()
    counters = [case.counted(chunk) for chunk in chunks(columns, seed)]
    parts = [counter.snapshot() for counter in counters]
    assert sum(parts) == reduce(add, parts[::-1]) == sum(parts[::2]) + sum(parts[1::2]) == whole
    assert whole + case.counter().snapshot() == case.counter().snapshot() + whole == whole
    merged = case.counter()
    for number, (counter, part) in enumerate(zip(counters, parts, strict=True)):
        merged.merge(counter if number % 2 else part)
    assert merged.snapshot() == whole


@pytest.mark.parametrize("rows_before", [0, ROWS // 2])
def test_saving_and_restoring_at_any_point(case, rows_before, tmp_path):
    columns = case.columns(0, ROWS)
    counter = case.counted(take(columns, slice(rows_before)))
    counter.snapshot().save(tmp_path / "saved")
    from_state, unset = case.counted(case.columns(1, 20)), type(counter)()
    for each in (from_state, unset):
        each.load_state_dict(json.loads(json.dumps(counter.state_dict())))
    snapshots = ff.load(tmp_path / "saved"), pickle.loads(pickle.dumps(counter.snapshot()))
    resumed = [from_state, unset, pickle.loads(pickle.dumps(counter)), copy.deepcopy(counter)]
    for each in (*resumed, *(case.counter().merge(snapshot) for snapshot in snapshots)):
        assert each.snapshot() == counter.snapshot()
        each.update(**take(columns, slice(rows_before, None)))
        assert each.snapshot() == case.counted(columns).snapshot()


@pytest.mark.parametrize("rows_before", [0, 5])
@pytest.mark.parametrize("spoilt", ["truth", "weights"])
def test_a_refused_batch_leaves_no_trace(case, rows_before, spoilt):
    columns = case.columns(0, ROWS)
    counter = case.counted(take(columns, slice(rows_before)))
    before = counter.state_dict()
    bad = columns | {"weights": np.ones(ROWS), "truth": columns["truth"].astype(object)}
    bad[spoilt][-1] = -1.5
    with pytest.raises(ff.FourfoldError, match=rf"{spoilt}\[{ROWS - 1}"):
        counter.update(**bad)
    assert counter.state_dict() == before
    counter.update(**take(columns, slice(rows_before, None)))
    assert counter.snapshot() == case.counted(columns).snapshot()


def test_nothing_is_shared_with_the_caller_or_with_a_snapshot(case):
    counter, expected = case.counter(), case.counted(*[case.columns(0, ROWS)] * 2).snapshot()
    for _ in range(2):
        counter.update(**(columns := case.columns(0, ROWS)))
        for column in columns.values():
            for array in column.values() if isinstance(column, dict) else [column]:
                array[:] = array[:1]
    frozen = counter.snapshot()
    counter.update(**case.columns(1, ROWS))
    counter.reset()
    assert (frozen, counter.snapshot()) == (expected, case.counter().snapshot())


def test_groups_add_up_to_the_whole(case):
    columns = {name: x for name, x in case.columns(0, ROWS).items() if name != "by"}
    whole = case.counted(columns).snapshot()
    grouped = case.counted(columns | {"by": np.arange(ROWS) % 3}).snapshot()
    assert list(grouped.groups) == [0, 1, 2]
    values = [
        each.check(f"{case.metric} > 0").outcomes[0].value
        for each in (whole, grouped, sum(grouped.groups.values()))
    ]
    assert values == pytest.approx([values[0]] * 3, rel=1e-12)
    own = case.counted(take(columns, slice(1, None, 3))).snapshot()
    outcome = grouped.check(f"{case.metric} > 0 for each group").outcomes[1]
    assert outcome.value == pytest.approx(own.check(f"{case.metric} > 0").outcomes[0].value)
    assert (outcome.group, grouped.groups[1].rows) == ({"group": 1}, own.rows)


@pytest.mark.parametrize("rows", [0, 60])
def test_every_output(case, rows):
    s = case.counted(case.columns(0, rows)).snapshot()
    summary = json.loads(json.dumps(s.to_dict(case.metric), allow_nan=False))
    assert summary["rows"] == s.rows == sum(x["rows"] for x in summary["groups"] or [summary])
    gates = s.check(f"{case.metric} > -2")
    assert gates.verdict == ("passed" if rows else "inconclusive")
    for text in (s.report(), s.to_html(gates=gates)):
        assert f"{rows * case.size} rows read, {s.rows} counted" in text
    assert ("nothing to explain" in s.explain()) == (not rows)


def test_frames_and_shards_count_as_arrays_do(case, tmp_path):
    columns = case.columns(0, ROWS)
    table, options = case.table(columns)
    for start in range(0, ROWS, 100):
        pq.write_table(table.slice(start, 100), tmp_path / f"{start}.parquet")
    whole = case.counted(columns).snapshot()
    assert ff.evaluate(table, **options) == ff.evaluate(tmp_path, **options) == whole


def test_other_settings_never_merge_even_with_no_rows(case):
    other = replace(case, options=case.options | {"missing": "error"})
    if case.options.get("missing") != "skip":
        other = replace(case, options=case.options | {"missing": "skip"})
    full = case.counted(case.columns(0, 20))
    for left, right in permutations([full, other.counter()]):
        with pytest.raises(ff.FourfoldError, match="different settings"):
            left.snapshot() + right.snapshot()
        with pytest.raises(ff.FourfoldError, match="different settings"):
            left.merge(right)


def test_a_row_may_have_its_weight_and_group_in_a_list_of_one(case):
    row = {SINGULAR.get(name, name): x for name, x in take(case.columns(1, 9), 0).items()}
    listed, plain = case.counter(), case.counter()
    listed.add(**row | {"weight": np.array([2.0]), "by": ("x",)})
    plain.add(**row | {"weight": 2.0, "by": "x"})
    assert listed.snapshot() == plain.snapshot()
