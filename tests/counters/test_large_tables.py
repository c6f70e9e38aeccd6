"""Many labels and many groups are held in forms of their own, which must not show."""

from collections import Counter

import numpy as np
import pytest

import fourfold as ff
from fourfold.counting import cells

random = np.random.default_rng(0)


def many(low, high, rows=40_000):
    truth, wrong = random.integers(low, high, (2, rows))
    return truth, np.where(random.random(rows) < 0.8, truth, wrong)


def cells_of(snapshot):
    table = snapshot.to_arrow().to_pydict()
    return dict(zip(zip(table["truth"], table["pred"], strict=True), table["count"], strict=True))


@pytest.mark.parametrize("ignore", [None, -100, 7])
@pytest.mark.parametrize(
    "later",
    [many(50_000, 70_000), many(0, 40_000, 9), many(-5, 20_000), ([2**21, 3], [3, 7])],
    ids=["others", "few", "negative", "huge"],
)
def test_many_whole_numbers(ignore, later):
    truth, pred = many(8, 20_000)
    truth[::9] = ignore or 0
    counter, expected = ff.ConfusionCounter(ignore=ignore), Counter()
    for batch in ((truth, pred), later, (pred, pred)):
        counter.update(*batch)
        for _ in range(3):
            counter.add(int(pred[0]), int(pred[1]))
            expected[pred[0], pred[1]] += 1
        pairs = zip(*(np.asarray(x).tolist() for x in batch), strict=True)
        expected.update(pair for pair in pairs if pair[0] != ignore)
        assert cells_of(snapshot := counter.snapshot()) == expected
        labels = {label for pair in expected for label in pair}
        assert snapshot.labels == (*sorted(labels - {ignore}), *labels & {ignore})


def test_many_numbers_are_refused_as_few_are():
    counter = ff.ConfusionCounter(limits=ff.Limits(labels=25_000))
    counter.update(*many(0, 20_000))
    before = counter.snapshot()
    with pytest.raises(ff.FourfoldError, match="distinct labels"):
        counter.update(*many(20_000, 40_000))
    with pytest.raises(ff.FourfoldError, match="Text never equals"):
        counter.update(["a"], ["a"])
    with pytest.raises(ff.FourfoldError, match=r"truth\[\d+\] is .* a number"):
        ff.ConfusionCounter(positive="yes").update(*many(0, 20_000))
    assert counter.snapshot() == before


@pytest.mark.parametrize("last", [{}, {"weights": np.full(600, 0.5)}, {"truth": np.arange(600)}])
def test_a_table_of_narrow_counts(monkeypatch, last):
    batches = [
        {"truth": t[:rows] + 2 * (rows < 99), "pred": p[:rows] + 1, "by": by[:rows]}
        for rows, groups in ((20, 3), (60, 200), (600, 200), (600, 400), (600, 400))
        for t, p, by in [random.integers(0, [[3], [3], [groups]], (3, 600))]
    ]
    batches[-1] |= last

    def counted():
        counter = ff.ConfusionCounter()
        return [counter.update(**batch) or counter.snapshot() for batch in batches]

    expected = counted()
    monkeypatch.setattr(cells, "DENSE_CELLS", 4096)
    monkeypatch.setattr(cells, "_CELLS_AT_ONCE", 1000)
    assert counted() == expected
