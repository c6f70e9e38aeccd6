"""How often intervals, gates and thresholds keep their word, on simulated rows.

Run `python -m support.coverage_marks` in tests/ to measure the full settings, and to rewrite
the tables in docs/coverage.md.
"""

import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import NormalDist

import numpy as np
from scipy.stats import norm, rankdata
from support import populations as people

import fourfold as ff
from fourfold.core.snapshot import reader_of
from fourfold.metrics.names import parse_names


def macro_coverage(name, classes, rows_a_class, recall, imbalance, samples, random):
    common = np.geomspace(1, imbalance, classes)
    wrong = common * (1 - np.eye(classes))
    given = (1 - recall) * wrong / wrong.sum(axis=1, keepdims=True) + recall * np.eye(classes)
    shares = given * (common / common.sum())[:, None]
    hits, truth, pred = np.diag(shares), shares.sum(axis=1), shares.sum(axis=0)
    sizes = {"f1": (truth + pred) / 2, "precision": pred, "recall": truth}[name]
    matrices = random.multinomial(classes * rows_a_class, shares.ravel(), samples)
    snapshots = (ff.Snapshot.from_matrix(each.reshape(classes, -1)) for each in matrices)
    return _holding([s.interval(f"{name}.macro") for s in snapshots], np.mean(hits / sizes))


def auc_coverage(positives, negatives, auc, hard_share, samples, random):
    """A `hard_share` of the positives score as negatives do."""
    shift, ends = 2**0.5 * NormalDist().inv_cdf(auc), []
    truth = np.arange(positives + negatives) < positives
    for _ in range(samples):
        is_raised = truth & (random.random(len(truth)) >= hard_share)
        ends.append(_scored(truth, random.normal(shift * is_raised)).interval("roc_auc"))
    return _holding(ends, auc * (1 - hard_share) + hard_share / 2)


def chance_findings(rows_a_group, samples, random):
    """Of 50 equal groups at 90%: how often a gate fails, and one seems worse by each metric."""
    by, found = np.arange(50).repeat(rows_a_group), []
    for _ in range(samples):
        truth, counter = random.integers(0, 2, len(by)), ff.ConfusionCounter()
        counter.update(truth, truth ^ (random.random(len(by)) < 0.1), by=by)
        s = counter.snapshot()
        verdict = s.check("accuracy >= 0.9 for each group", level=0.95).verdict
        least = [
            min(x.q_value for x in s.worst_slices(name, None)) for name in ("accuracy", "f1.macro")
        ]
        found.append([verdict == "failed", *np.less_equal(least, 0.05)])
    return np.mean(found, axis=0)


def floor_misses(metric, rows, samples, random, shift=2.5, prevalence=0.3):
    """How often a floor of 0.9 fails on the population, and the share of the best that is kept."""

    def rates(threshold):
        recall, fpr = norm.sf(threshold - shift), norm.sf(threshold)
        found = prevalence * recall
        return {"recall": recall, "precision": found / (found + (1 - prevalence) * fpr)}

    other, chosen = "recall" if metric == "precision" else "precision", []
    for _ in range(samples):
        truth = random.random(rows) < prevalence
        with suppress(ff.FourfoldError):
            s = _scored(truth, random.normal(shift * truth))
            chosen.append(s.best_threshold(other, require=f"{metric} >= 0.9", level=0.95))
    ours, every = rates(np.array(chosen)), rates(np.linspace(-3, 6, 9001))
    best = every[other][every[metric] >= 0.9].max()
    return np.sum(ours[metric] < 0.9) / samples, ours[other].sum() / samples / best


PROBABILITIES = partial(ff.ConfusionCounter, score_type="probability")
LOGITS = partial(ff.ConfusionCounter, score_type="logit", top_k=2)
PAIRED = partial(ff.PairedCounter, score_type="probability")
LABEL_SETS = partial(ff.MultilabelCounter, score_type="probability")
SPANS, MASKS = partial(ff.SpanCounter, names=people.TAGS), ff.SegmentationCounter
USUAL = "accuracy f1 roc_auc average_precision log_loss"
OF_ONE_SCORE = "average_precision log_loss brier d2_brier roc_auc(max_fpr=0.2) ks eer ece"
OF_CLASSES = "roc_auc.macro roc_auc.micro average_precision.macro cross_entropy top_k_accuracy(k=2)"
OF_LABELS = "f1.macro f1.micro f1.weighted roc_auc.macro average_precision.micro log_loss lrap"
OF_PAIRS = "roc_auc average_precision log_loss brier"
SAMPLED = {
    "30 clusters of 1,000 rows": (PROBABILITIES, people.two_classes(1_000), 30, USUAL),
    "300 clusters of 10 rows": (PROBABILITIES, people.two_classes(10), 300, USUAL),
    "10 clusters of 100 weighted rows": (
        PROBABILITIES, people.two_classes(100, sigma=1), 10, USUAL,
    ),
    "30 clusters of 100 rows, counted without `cluster=`": (
        PROBABILITIES, people.two_classes(100, ids=False), 30, "accuracy",
    ),
    "2,000 rows, lognormal weights": (
        PROBABILITIES, people.two_classes(sigma=1), 2_000, f"{USUAL} mcc f1.macro",
    ),
    "200 rows, lognormal weights": (PROBABILITIES, people.two_classes(sigma=1), 200, USUAL),
    "2,000 rows, one score": (PROBABILITIES, people.two_classes(), 2_000, OF_ONE_SCORE),
    "200 rows, 10 of them positive": (
        PROBABILITIES, people.two_classes(prevalence=0.05), 200, OF_ONE_SCORE,
    ),
    "3 classes, 600 rows": (LOGITS, people.many_classes(3), 600, f"{OF_CLASSES} roc_auc_ovo"),
    "10 classes, 1,000 weighted rows": (
        LOGITS, people.many_classes(10, sigma=1), 1_000, OF_CLASSES,
    ),
    "20 classes of about 5 rows": (LOGITS, people.many_classes(20), 100, OF_CLASSES),
    "10 independent labels, 500 rows": (LABEL_SETS, people.label_sets(10, 0), 500, OF_LABELS),
    "10 labels that go together, weighted": (
        LABEL_SETS, people.label_sets(10, 1.5, sigma=0.5), 500, OF_LABELS,
    ),
    "100 sentences of 30 tokens": (SPANS, people.items(30, 5), 100, "f1 recall[PER] accuracy"),
    "40 weighted images": (
        MASKS, people.items(200, 3, sigma=0.5), 40, "image_dice.macro iou.macro accuracy mcc kappa",
    ),
    "Two models, 1,000 rows": (PAIRED, people.two_classes(models=2), 1_000, OF_PAIRS),
    "Two models, 20 positives": (PAIRED, people.two_classes(1, 0.1, models=2), 200, OF_PAIRS),
    "Two models, 1,000 weighted rows": (
        PAIRED, people.two_classes(sigma=1, models=2), 1_000, "accuracy f1 roc_auc log_loss",
    ),
    "Two models, 30 clusters of 100": (
        PAIRED, people.two_classes(100, models=2), 30, "accuracy roc_auc",
    ),
}  # fmt: skip


def coverage(case, samples, random, times=100):
    """By metric. The population's value is that of a sample so many `times` as large."""
    new_counter, draw, size, names = SAMPLED[case]

    def snapshot(parts):
        counter = new_counter()
        for _ in range(parts):
            counter.update(**draw(random, size))
        with warnings.catch_warnings(action="ignore"):
            return reader_of(counter.snapshot())

    whole, names = snapshot(times), parse_names(names.split())
    found = [snapshot(1).intervals(names, 0.95) for _ in range(samples)]
    return {str(x): _holding([each[x] for each in found], whole.estimate(x).value) for x in names}


def grid_error(correlation, rows, random):
    """How far the standard error of a difference in ROC AUC is from DeLong's on the rows."""
    truth, (a, own) = random.random(rows) < 0.3, random.normal(size=(2, rows))
    a, b = a + truth, correlation * a + (1 - correlation**2) ** 0.5 * own + truth
    counter = ff.PairedCounter(score_type="logit")
    counter.update(truth, scores_a=a, scores_b=b)
    s = counter.snapshot()
    found, doubt = s.difference("roc_auc"), sum(np.ptp(x.bounds("roc_auc")) for x in (s.a, s.b))
    return abs((found.high - found.low - doubt) / 2 / norm.ppf(0.975) / delong(truth, a, b)[1] - 1)


def delong(truth, a, b):
    """The difference in ROC AUC and its standard error, from each row's placement."""
    gains = []
    for side in (truth, ~truth):
        placements = [(rankdata(x)[side] - rankdata(x[side])) / (~side).sum() for x in (a, b)]
        gains.append(placements[1] - placements[0])
    return gains[0].mean(), sum(x.var(ddof=1) / len(x) for x in gains) ** 0.5


SLICE_WEIGHTS = (
    lambda random, is_wrong: random.lognormal(0, 1, len(is_wrong)),
    lambda random, is_wrong: 1 + 19 * is_wrong,
    lambda random, is_wrong: 20 - 19 * is_wrong,
    lambda random, is_wrong: 1 + 49 * (random.random(len(is_wrong)) < 0.1 - 0.08 * is_wrong),
)


def slice_findings(planted, samples, random, rows_a_user=1, weigh=None):
    """The share of false discoveries, how often both planted ones are found, and how many are."""
    found, among = [], [f"c{at}" for at in range(10)]
    cluster = "user" if rows_a_user > 1 else None
    for _ in range(samples):
        rows = people.profiles(random, 20_000, planted, rows_a_user)
        options = {"among": among, "cluster": cluster}
        if weigh:
            rows["w"], options["weights"] = weigh(random, rows["y"] != rows["p"]), "w"
        keys = [x.key for x in ff.find_slices(rows, "y", "p", **options)]
        # A slice within a planted one is weak too, and so is a column that holds the planted pair.
        real = [x for x in keys if {("c1", 0), ("c2", 1), ("c6", 2)} & x.items()] * planted
        both = {"c1": 0} in keys and {"c2": 1, "c6": 2} in keys
        found.append([1 - len(real) / len(keys) if keys else 0, both, len(keys)])
    return np.mean(found, axis=0)


def _scored(truth, scores):
    counter = ff.ConfusionCounter(score_type="raw")
    counter.update(truth, scores=scores)
    return counter.snapshot()


def _holding(ends, value):
    low, high = np.array(ends).T
    return np.mean((low <= value) & (value <= high))


def table(samples):
    random, lines = (
        np.random.default_rng(0),
        ["| Case | Settings | Mean | Worst |", "|---|--:|--:|--:|"],
    )

    def add(case, figures, worst=min):
        lines.append(f"| {case} | {len(figures)} | {np.mean(figures):.1%} | {worst(figures):.1%} |")

    def over(measure, *choices):
        return [measure(*each, samples, random) for each in itertools.product(*choices)]

    for name in ("f1", "recall", "precision"):
        thin = over(macro_coverage, [name], (20, 50), (3, 10), (0.6, 0.9), (1, 10))
        add(f"Covers `{name}.macro`, 20 or 50 classes of 3 or 10 rows", thin)
    full = over(macro_coverage, ["f1"], (3, 20), [200], (0.6, 0.9), (1, 10))
    add("Covers `f1.macro`, 200 rows a class", full)
    add(
        "Covers ROC AUC, 5 to 100 positives",
        over(auc_coverage, (5, 30, 100), [300], (0.7, 0.95), [0]),
    )
    mixed = over(auc_coverage, [30], [300], (0.9, 0.999), (0.05, 0.2))
    add("Covers ROC AUC, 30 positives of which a few look negative", mixed)
    chance = np.array([chance_findings(rows, samples // 3, random) for rows in (40, 400)]).T
    add("A gate fails, with 50 groups on its limit", chance[0], max)
    add("One of 50 equal groups is clearly worse in accuracy", chance[1], max)
    add("One of 50 equal groups is clearly worse in macro-F1", chance[2], max)
    for metric in ("recall", "precision"):
        misses, kept = np.array(over(floor_misses, [metric], (500, 5_000))).T
        add(f"A chosen threshold misses its floor on {metric}", misses, max)
    add("That keeps this much of the best recall, from 5,000 rows", kept[1:])
    errors = [grid_error(x, rows, random) for x in (0, 0.9, 0.99) for rows in (2_000, 500_000)]
    add("The error of a paired ROC AUC differs from DeLong's by", errors, max)
    false, both, length = slice_findings(True, samples // 5, random)
    add("False discoveries among slices, with two planted", [false])
    add(f"Both planted slices are found, in a list of {length:.1f}", [both])
    null = [slice_findings(False, samples // 5, random, rows)[0] for rows in (1, 20)]
    add("A slice is found where none is weak, with clusters and without", null, max)
    random = np.random.default_rng(1)
    null = [slice_findings(False, samples // 5, random, weigh=x)[0] for x in SLICE_WEIGHTS]
    add("A slice is found where none is weak, with weights", null, max)
    both = slice_findings(True, samples // 5, random, weigh=SLICE_WEIGHTS[0])[1]
    add("Both planted slices are found, with lognormal weights", [both])
    return "\n".join(lines)


def sampled_line(case):
    found = coverage(case, 400, np.random.default_rng(0))
    return f"| {case} | {', '.join(f'`{name}` {100 * x:.0f}' for name, x in found.items())} |"


if __name__ == "__main__":
    from support.interval_coverage import usual_table

    page = Path(__file__).parents[2] / "docs" / "coverage.md"
    text = page.read_text(encoding="utf-8")
    with ProcessPoolExecutor() as pool:
        runs = {"usual": pool.submit(usual_table, 300), "hard": pool.submit(table, 500)}
        lines = ["| Rows | Coverage, in percent |", "|---|---|", *pool.map(sampled_line, SAMPLED)]
    tables = {name: run.result() for name, run in runs.items()} | {"sampled": "\n".join(lines)}
    for name, new in tables.items():
        start, end = f"<!-- {name} cases -->\n", f"\n<!-- end of {name} cases -->"
        text = text.partition(start)[0] + start + new + end + text.partition(end)[2]
    page.write_text(text, encoding="utf-8")
