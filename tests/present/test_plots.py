import matplotlib
import numpy as np
import pytest
from sklearn import metrics as sk
from support import pictured

import fourfold as ff
from fourfold.present.charts import Line, extent, thinned, ticks

matplotlib.use("Agg")
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def no_open_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def scored():
    random = np.random.default_rng(0)
    truth = random.integers(0, 2, 300)
    scores = (0.3 * truth + 0.7 * random.random(300)).round(2)
    counter = ff.ConfusionCounter(score_type="probability")
    counter.update(truth, scores=scores)
    return truth, scores, counter.snapshot()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_areas_under_the_drawn_curves_are_scikit_learns(scored):
    truth, scores, s = scored
    for ax, area in (
        (s.plot.roc(), sk.roc_auc_score(truth, scores)),
        (s.plot.precision_recall(), sk.average_precision_score(truth, scores)),
    ):
        x, y = ax.lines[0].get_data()
        assert np.trapezoid(y, x) == pytest.approx(area)
        assert f"{area:.3f}" in legend(ax)[0]


def test_metrics_against_threshold(scored):
    truth, scores, s = scored
    x, y = s.plot.thresholds("f1").lines[0].get_data()
    assert y[::2] == pytest.approx([sk.f1_score(truth, scores >= cut) for cut in x[::2]])
    assert legend(s.plot.thresholds()) == ["precision", "recall", "f1", "threshold 0.5"]


def test_calibration(scored):
    observed, predicted, _ = scored[2].calibration_curve(5)
    assert np.array_equal(scored[2].plot.calibration(5).lines[0].get_data(), [predicted, observed])


def test_the_matrix_has_truth_in_rows():
    ax = ff.Snapshot.from_counts(tp=5, fp=3, fn=1200, tn=87).plot()
    cells = {text.get_position(): text.get_text().split("\n") for text in ax.texts}
    assert cells[0, 1] == ["1,200", "99.6%", "false negatives"]
    assert (ax.get_ylabel(), ax.yaxis_inverted()) == ("Truth", True)


def test_a_hundred_thousand_labels_need_no_dense_matrix():
    counter = ff.ConfusionCounter(100_000)
    counter.update([5, 5, 99_999, 7], [70, 70, 3, 7])
    assert counter.snapshot().plot.matrix().images[0].get_array().shape[:2] == (125, 125)
    close_up = counter.snapshot().plot.matrix(top=2)
    assert [text.get_text() for text in close_up.get_yticklabels()] == ["5", "70"]


def test_slices_show_their_intervals_worst_first():
    s = pictured.binary()
    ax = s.plot.slices("recall")
    assert ax.get_yticklabels()[0].get_text() == "Asia"
    assert tuple(ax.lines[0].get_xdata()) == s.groups["Asia"].interval("recall")
    assert np.isnan(s.plot.slices("mce").lines[0].get_xdata()).all()


def test_a_comparison():
    s = pictured.comparison()
    found = s.difference("mcc")
    assert tuple(s.plot.differences("mcc").lines[0].get_xdata()) == (found.low, found.high)
    assert tuple(s.plot.slices().lines[1].get_xdata()) == (
        s.groups[0].difference("accuracy").value,
    )


def test_two_models_share_axes(scored):
    ax = pyplot.figure().add_subplot()
    assert scored[2].plot.roc(name="old", ax=ax) is ax
    pictured.binary().plot.roc(name="new", ax=ax)
    assert [text[:3] for text in legend(ax)] == ["old", "new", "gue"]
    assert len({line.get_color() for line in ax.lines}) == 3


def test_labels_stay_text():
    s = pictured.classes(pictured.AWKWARD, 300)
    for ax in (s.plot.matrix(), s.plot.slices(), s.plot.thresholds(label=r"$\oops$")):
        ax.figure.canvas.draw()
    ax = s.plot.roc()
    ax.figure.canvas.draw()
    assert [text.split(" (AUC")[0] for text in legend(ax)[:-1]] == pictured.AWKWARD


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        ("roc", "score_type"),
        ("calibration", "score_type"),
        ("thresholds", "score_type"),
        ("slices", "by="),
    ],
)
def test_a_plot_says_what_it_lacks(plot, message):
    with pytest.raises(ff.FourfoldError, match=message):
        getattr(ff.Snapshot.from_counts(tp=1, fp=1, fn=1, tn=1).plot, plot)()
    assert not pyplot.get_fignums()


def test_thinning_keeps_spikes_and_ends():
    x, y = np.linspace(0, 1, 100_000), np.full(100_000, 0.5)
    y[[777, 55_555]] = 0, 1
    across, up = thinned(Line("", x, y), 0, 1)
    assert len(across) < 1700 and (up.min(), up.max(), across[0], across[-1]) == (0, 1, 0, 1)


@pytest.mark.parametrize("values", [[], [0], [3, 3], [-np.inf, 1e-9, 3e-9], [-4e17, 1e308, 12]])
def test_any_values_get_an_axis(values):
    low, high = extent(values)
    assert 2 <= len(ticks(low, high)) <= 6
