"""How often a review's gates and findings keep their word, on simulated rows.

Run `python -m support.review_marks` in tests/ to rewrite the table in docs/review.md.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa

import fourfold as ff
from fourfold.core.review.findings import findings_of
from fourfold.core.snapshot import presenter_of

MONDAY = np.datetime64("2026-09-07")


def drawn(random, shares, rows):
    """Two classes, from the shares of TN, FP, FN and TP."""
    return ff.Snapshot.from_matrix(random.multinomial(rows, shares).reshape(2, 2))


def baseline_errors(metric, rows, baseline_rows, samples, random):
    """How often a gate passes, and how often it fails, when the true change is its very limit."""
    now, before = [0.76, 0.04, 0.05, 0.15], [0.77, 0.03, 0.03, 0.17]
    a, b = (ff.Snapshot.from_matrix(np.reshape(x, (2, 2))).metric(metric) for x in (now, before))
    verdicts = [
        drawn(random, now, rows)
        .check(
            f"{metric} >= baseline - {b - a}",
            level=0.95,
            baseline=drawn(random, before, baseline_rows),
        )
        .verdict
        for _ in range(samples)
    ]
    return verdicts.count("passed") / samples, verdicts.count("failed") / samples


def gap_coverage(groups, rows, gap, samples, random):
    """Half the groups have an FPR of 0.05, and the others that much more. Sizes vary threefold."""
    by = np.repeat(np.arange(groups), np.linspace(rows / 2, rows * 1.5, groups).astype(int))
    hits = 0
    for _ in range(samples):
        counter = ff.ConfusionCounter([0, 1])
        pred = random.random(len(by)) < 0.05 + gap * (by % 2)
        counter.update(0 * by, pred * 1, by=by)
        (outcome,) = counter.snapshot().check("gap(fpr) <= 0.05", level=0.95).outcomes
        hits += outcome.low <= gap <= outcome.high
    return hits / samples


def scored_rows(random, rows, weeks=8, groups=4, users=0, weighted=False, fault=None):
    """A calibrated model that is as good everywhere and always, but for the `fault`."""
    user = random.integers(0, users or rows, rows)
    day = random.integers(0, 7 * weeks, rows)
    group = user % groups if users else random.integers(0, groups, rows)
    truth = random.random(rows) < 0.4
    skill = random.uniform(0.3, 3.7, users)[user] if users else 2.0
    signal = random.normal(skill * (truth - 0.5))
    logits = skill * signal + np.log(0.4 / 0.6)
    is_faulty = {None: False, "slice": group == 0, "trend": day >= 7 * (weeks - 2)}[fault]
    logits -= 1.5 * truth * is_faulty
    table = pa.table(
        {"y": truth, "s": logits, "day": MONDAY + day, "group": group, "user": user}
        | {"w": random.lognormal(0, 1, rows)}
    )
    options = {"cluster": "user"} if users else {"weights": "w"} if weighted else {}
    options |= {"scores": "s", "score_type": "logit", "time": "day", "every": "week"}
    return ff.evaluate(table, "y", by="group", **options)


def class_rows(random, rows):
    truth = random.integers(0, 10, rows)
    pred = np.where(random.random(rows) < 0.8, truth, random.integers(0, 10, rows))
    columns = {"day": MONDAY + random.integers(0, 56, rows), "group": random.integers(0, 20, rows)}
    table = pa.table({"y": truth, "p": pred} | columns)
    return ff.evaluate(table, "y", "p", time="day", every="week", by="group")


def kinds_found(snapshot, baseline=None):
    return [remark.kind for remark in findings_of(presenter_of(snapshot, baseline=baseline))]


SOUND = {
    "1,000 rows, 8 weeks, 4 groups": lambda r: scored_rows(r, 1_000),
    "20,000 rows, 8 weeks, 4 groups": lambda r: scored_rows(r, 20_000),
    "5,000 rows, 2 weeks, 50 groups": lambda r: scored_rows(r, 5_000, weeks=2, groups=50),
    "5,000 weighted rows": lambda r: scored_rows(r, 5_000, weighted=True),
    "5,000 rows of 200 users, with `--cluster`": lambda r: scored_rows(r, 5_000, users=200),
    "5,000 rows, 10 classes, 20 groups": lambda r: class_rows(r, 5_000),
}


def false_findings(case, samples, random):
    """The share of reviews of a sound model, against a baseline like it, that find anything."""
    make = SOUND[case]
    return np.mean([bool(kinds_found(make(random), make(random))) for _ in range(samples)])


def found_faults(fault, samples, random):
    runs = (kinds_found(scored_rows(random, 5_000, fault=fault)) for _ in range(samples))
    return np.mean([fault in kinds for kinds in runs])


def table(samples):
    random, lines = np.random.default_rng(0), ["| Case | Mean | Worst |", "|---|--:|--:|"]

    def add(title, shares, worst=max):
        lines.append(f"| {title} | {np.mean(shares):.1%} | {worst(shares):.1%} |")
        print(lines[-1], flush=True)

    sizes = ((200, 200), (200, 5_000), (5_000, 200), (5_000, 5_000))
    passed, failed = np.array(
        [
            baseline_errors(metric, *size, 5 * samples, random)
            for metric in ("accuracy", "f1", "f1.macro")
            for size in sizes
        ]
    ).T
    add("A gate on its baseline's very limit passes (2.5% is due), 200 to 5,000 rows", passed)
    add("Such a gate fails (2.5% is due)", failed)
    for gap in (0, 0.05):
        settings = [(groups, rows) for groups in (2, 5, 20) for rows in (50, 1_000)]
        coverage = [gap_coverage(*each, gap, 5 * samples, random) for each in settings]
        add(f"A gap's interval holds a true gap of {gap}, 2 to 20 groups", coverage, min)
    for case in SOUND:
        add(f"A sound model has a finding: {case}", [false_findings(case, samples, random)])
    for fault, place in (("slice", "one group of 4"), ("trend", "the last 2 weeks of 8")):
        title = f"A fall in recall from 0.78 to 0.52 in {place} is found, in 5,000 rows"
        add(title, [found_faults(fault, samples // 4, random)])
    return "\n".join(lines)


if __name__ == "__main__":
    new, page = table(200), Path(__file__).parents[2] / "docs" / "review.md"
    start, end = "<!-- simulated -->\n", "\n<!-- end of simulated -->"
    text = page.read_text(encoding="utf-8")
    page.write_text(text.partition(start)[0] + start + new + end + text.partition(end)[2], "utf-8")
