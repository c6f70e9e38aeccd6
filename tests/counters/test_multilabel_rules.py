"""One answer however rows are split, all or nothing, frozen snapshots and bounded memory."""

import json
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support.multilabel import as_lists, counted, sample

import fourfold as ff

FORMS = [lambda m: m, sparse.csr_array, lambda m: [set(row) for row in as_lists(m)]]
TINY = ff.Limits(sketch_bins=8, group_sketch_bins=16)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    labels=st.sampled_from([1, 2, 5, 9]),
    score_type=st.sampled_from([None, "probability", "logit", "raw"]),
    limits=st.sampled_from([ff.Limits(), TINY]),
    extras=st.sets(st.sampled_from(["weights", "by"])),
    cuts=st.lists(st.integers(0, 60), max_size=5),
)
def test_any_split_order_form_merge_or_restore_gives_one_answer(
    seed, labels, score_type, limits, extras, cuts
):
    data, random = sample(60, labels, seed), np.random.default_rng(seed)
    data.weights[random.random(60) < 0.1] = 0
    data.weights[0] = 1
    options = {"score_type": score_type, "limits": limits}

    def feed(counter, rows):
        form = FORMS[random.integers(3)]
        columns = {name: getattr(data, name)[rows] for name in extras}
        columns |= {"scores": data.scores[rows]} if score_type else {"pred": form(data.pred[rows])}
        counter.update(form(data.truth[rows]), **columns)
        return counter

    whole = feed(ff.MultilabelCounter(**options), np.arange(60)).snapshot()
    chunks = np.split(random.permutation(60), sorted(cuts))
    streamed, restored, merged = (ff.MultilabelCounter(**options) for _ in range(3))
    parts = [feed(ff.MultilabelCounter(**options), rows) for rows in chunks]
    for rows, part in zip(chunks, parts, strict=True):
        feed(streamed, rows)
        state = json.loads(json.dumps(pickle.loads(pickle.dumps(restored)).state_dict()))
        restored = ff.MultilabelCounter(limits=limits)
        restored.load_state_dict(state)
        feed(restored, rows)
        merged.merge(part if random.random() < 0.5 else part.snapshot())
    assert streamed.snapshot() == restored.snapshot() == merged.snapshot() == whole
    assert sum(part.snapshot() for part in reversed(parts)) == whole
    assert whole.rows + sum(whole.skipped.values()) == 60


@pytest.mark.parametrize("kind", ["flags", "sparse", "scores"])
def test_threads_and_pieces_give_one_answer(kind):
    data = sample(140_000, 9, decimals=5, density=0.5)
    options = {"score_type": "probability", "limits": ff.Limits(sketch_bins=512)}
    options = options if kind == "scores" else {}
    form = sparse.csr_array if kind == "sparse" else np.asarray
    truth, other = form(data.truth), data.scores if options else form(data.pred)
    name = "scores" if options else "pred"
    counter = ff.MultilabelCounter(**options)

    def feed(start):
        counter.update(truth[start : start + 5000], **{name: other[start : start + 5000]})
        return counter.snapshot().rows if start % 20_000 == 0 else 0

    with ThreadPoolExecutor(4) as pool:
        assert all(rows % 5000 == 0 for rows in pool.map(feed, range(0, 140_000, 5000)))
    for threads in (1, 3):
        assert counted(truth, **{name: other}, threads=threads, **options) == counter.snapshot()


def test_add_is_update():
    data, counter = sample(80), ff.MultilabelCounter()
    truth, pred = as_lists(data.truth), as_lists(data.pred)
    for row in range(80):
        counter.add(truth[row], pred[row], weight=data.weights[row], by=data.by[row])
    assert counter.snapshot() == counted(data.truth, data.pred, weights=data.weights, by=data.by)


def test_a_label_that_comes_late_was_absent_from_earlier_rows():
    counter = ff.MultilabelCounter()
    counter.update([["b"], []], [["b"], []])
    counter.snapshot()
    counter.update([["a"]], [[]], weights=[0.5])
    assert counter.snapshot().matrix.tolist() == [[[2, 0], [0.5, 0]], [[1.5, 0], [0, 1]]]


def test_snapshots_are_frozen_and_arrays_are_not_kept():
    data, counter = sample(), ff.MultilabelCounter(score_type="probability")
    expected = counted(
        data.truth, scores=data.scores, weights=data.weights, score_type="probability"
    )
    truth = data.truth.astype(np.uint8)
    counter.update(truth, scores=data.scores, weights=data.weights)
    truth[:] = data.scores[:] = data.weights[:] = 1
    before = counter.snapshot()
    counter.update(truth, scores=data.scores)
    assert before == expected != counter.snapshot()
    counter.reset()
    assert (counter.snapshot().rows, counter.snapshot().labels, before.rows) == (0, (), 300)
    with pytest.raises(ValueError, match="read-only"):
        before.matrix[0, 0, 0] = 1
    with pytest.raises(AttributeError, match="frozen"):
        before.rows = 1


def test_weights_do_not_drift_and_small_true_negatives_survive():
    truth = np.ones((2_000_001, 1), bool)
    truth[-1] = False
    weights = np.append(np.full(2_000_000, 0.1), 1e-6)
    found = counted(truth, truth, weights=weights).matrix[0]
    np.testing.assert_allclose(found, [[1e-6, 0], [0, 200_000]], rtol=1e-12)


@pytest.mark.parametrize(
    ("limits", "batch", "name"),
    [
        (ff.Limits(labels=3), {"truth": [["c"], ["d"]], "by": [1, 1]}, "labels"),
        (ff.Limits(groups=2), {"truth": [["a"], ["a"]], "by": [2, 3]}, "groups"),
        (ff.Limits(cells=5), {"truth": [["a"], ["b"]], "by": [2, 3]}, "cells"),
    ],
)
def test_a_limit_refuses_by_name_and_changes_nothing(limits, batch, name):
    counter = ff.MultilabelCounter(limits=limits)
    counter.update([["a", "b"]], [["a"]], by=[1])
    with pytest.raises(ff.FourfoldError, match=f"Limits.{name}"):
        counter.update(pred=[[], []], **batch)
    assert counter.snapshot() == counted([["a", "b"]], [["a"]], by=[1])


def test_memory_does_not_grow_with_rows():
    counter, held = ff.MultilabelCounter(score_type="logit", limits=TINY), []
    data = sample(2000, 10, decimals=9)
    counted(data.truth, scores=data.scores, score_type="logit")
    tracemalloc.start()
    for step in range(150):
        counter.update(data.truth, scores=data.scores + step)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held[75:]) < max(held[:75]) + 200_000


def test_a_million_sparse_labels():
    truth = sparse.csr_array(([1, 1], ([0, 1], [5, 999_999])), shape=(50_000, 1_000_000))
    found = counted(truth, truth)
    assert (found.f1(average="macro"), found.tn(label=5)) == (1, 49_999)


def test_unlike_counters_do_not_merge():
    eye = np.eye(3)
    ours = counted(eye, scores=eye, threshold=[0.3, 0.5, 0.5])
    for other, message in [
        (counted(eye, scores=eye, threshold=[0.7, 0.5, 0.5]), "threshold"),
        (counted(eye, scores=eye, threshold=[0.3, 0.5, 0.5], labels=3), "labels"),
    ]:
        with pytest.raises(ff.FourfoldError, match=message):
            ours + other
    counter = ff.MultilabelCounter()
    counter.add(["a"], ["a"])
    for other in (counted([[5]], [[5]]), counted(eye, eye), ours, ff.ConfusionCounter()):
        with pytest.raises(ff.FourfoldError):
            counter.merge(other)
    with pytest.raises(ff.FourfoldError, match="kind"):
        counter.load_state_dict(ff.ConfusionCounter().state_dict())
    assert counter.merge(counter).snapshot() == counted([["a"]] * 2, [["a"]] * 2)


def test_a_damaged_state_is_refused():
    counter = ff.MultilabelCounter()
    counter.add(["a"], ["b"])
    state = counter.state_dict()
    state["state"]["outcomes"]["label"]["values"][0] = 9
    with pytest.raises(ff.FourfoldError, match="damaged"):
        counter.load_state_dict(state)
    assert counter.snapshot().rows == 1


def test_loading_merging_and_reporting_need_no_numba(tmp_path):
    data = sample()
    snapshot = counted(data.truth, scores=data.scores, by=data.by, score_type="probability")
    snapshot.save(path := tmp_path / "saved.ff")
    assert ff.load(path) == pickle.loads(pickle.dumps(snapshot)) == snapshot
    script = (
        "import sys, fourfold as ff; s = ff.load(sys.argv[1]);"
        "c = ff.MultilabelCounter(score_type='probability').merge(s).merge(s + s);"
        "assert '900 counted' in c.snapshot().report(); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
