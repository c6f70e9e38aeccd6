import numpy as np
import pytest

from fourfold.uncertainty.sequential import DropDetector


def rows_to_alarm(baseline, promised, rate, step, share=1.0, streams=400):
    """For each of many streams, of whose rows `share` are trials."""
    random, detector = np.random.default_rng(0), DropDetector(baseline, promised)
    evidence, rows, found = detector.no_evidence(streams), 0, []
    while len(evidence):
        trials = random.binomial(step, share, len(evidence))
        hits = random.binomial(trials, rate)
        evidence, rows = detector.updated(evidence, step, hits, trials - hits), rows + step
        alarms = detector.alarms(evidence)
        found += [rows] * int(alarms.sum())
        evidence = evidence[~alarms]
        if rows >= 20 * promised:
            # Counting these as alarms can only lower the mean.
            return np.array(found + [rows] * len(evidence))
    return np.array(found)


@pytest.mark.parametrize("baseline", [0.3, 0.82, 0.99])
@pytest.mark.parametrize(
    ("promised", "step", "share"),
    [(300, 1, 1), (3000, 20, 1), (3000, 20, 0.05), (100_000, 2000, 1)],
)
def test_false_alarms_are_no_more_frequent_than_promised(baseline, promised, step, share):
    assert rows_to_alarm(baseline, promised, baseline, step, share).mean() >= promised


def test_the_promise_is_not_kept_by_being_deaf():
    assert rows_to_alarm(0.82, 1000, 0.82, step=1).mean() < 2000


def test_a_better_model_raises_fewer_still():
    at, above = (rows_to_alarm(0.8, 2000, rate, step=20).mean() for rate in (0.8, 0.83))
    assert above > 2 * at


@pytest.mark.parametrize("rate", [0.87, 0.8, 0.6])
def test_the_delay_is_near_the_least_that_any_detector_could_have(rate):
    # Lorden's bound: the log of the rows between false alarms, over the divergence of a row.
    divergence = rate * np.log(rate / 0.9) + (1 - rate) * np.log((1 - rate) / 0.1)
    assert rows_to_alarm(0.9, 1e6, rate, step=5).mean() < 1.2 * np.log(1e6) / divergence
