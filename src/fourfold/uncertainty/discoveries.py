"""Whether some rows do worse than the rest, allowing for how many such sets were looked at."""

import numpy as np

from fourfold.metrics.counts import Array, ratio

# A tail whose deviation is under this is summed, out to ten times it. Others are nearly normal.
_SUMMED_DEVIATION = 20


def excess_p_values(errors: Array, trials: Array, all_errors: Array, all_trials: Array) -> Array:
    """Fisher's one-sided test that a part has more than its share of the whole's errors."""
    from scipy.special import gammaln, ndtr

    given = np.broadcast_arrays(errors, trials, all_errors, all_trials)
    k, n, bad, total = (np.asarray(each, np.float64) for each in given)
    share = ratio(bad, total)
    deviation = np.sqrt(n * share * (1 - share) * ratio(total - n, total - 1))
    found: Array = np.nan_to_num(ndtr(ratio(n * share - k + 0.5, deviation)), nan=1)
    is_summed = (deviation > 0) & (deviation < _SUMMED_DEVIATION) & (k > n * share)
    k, n, bad, total = (each[is_summed] for each in (k, n, bad, total))

    def log_ways(among: Array, chosen: Array) -> Array:
        ways: Array = gammaln(among + 1) - gammaln(chosen + 1) - gammaln(among - chosen + 1)
        return ways

    term = np.exp(log_ways(bad, k) + log_ways(total - bad, n - k) - log_ways(total, n))
    tail = np.zeros(len(term))
    for _ in range(10 * _SUMMED_DEVIATION):
        if not (term > tail * 1e-13).any():
            break
        tail += term
        term, k = term * (bad - k) * (n - k) / ((k + 1) * (total - bad - n + k + 1)), k + 1
    found[is_summed] = tail.clip(0, 1)
    return found


def weighted_p_values(part: Array, whole: Array) -> Array:
    """The same test, with the part and the rest each as the equal rows that would vary as much.

    Each has errors and trials three times: as rows, as weights, and as their squares.
    """

    def errors_and_successes(sums: Array) -> Array:
        return np.diff(sums.reshape(3, 2, -1), axis=1, prepend=0)

    _, all_weights, all_squares = errors_and_successes(whole)
    shares, sides = ratio(all_weights, all_weights.sum(axis=0)), []
    usual = ratio(all_squares, all_weights)
    for rows, weights, squares in map(errors_and_successes, (part, whole - part)):
        # Errors and successes may weigh differently, as when one class was sampled more thinly.
        # One more row of each, of the usual weight, allows for heavy ones that were not drawn.
        typical = ratio(squares + usual**2, weights + usual)
        equal = np.nan_to_num(ratio(weights * (rows > 0), (shares[::-1] * typical).sum(axis=0)))
        sides.append(np.rint(equal.clip(0)).cumsum(axis=0))
    return excess_p_values(*sides[0], *(sides[0] + sides[1]))


def q_values(p_values: Array) -> Array:
    """Benjamini and Hochberg's: the share of false discoveries at which each would be one."""
    found, tested = np.full(len(p_values), np.nan), np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(-p_values[tested])]
    scaled = p_values[order] * len(order) / np.arange(len(order), 0, -1)
    found[order] = np.minimum.accumulate(scaled)
    return found


def clustered_p_values(part: Array, whole: Array) -> Array:
    """The jackknife's one-sided test of the same. Each is (errors or trials, bucket, ...)."""
    from scipy.special import stdtr

    rest = whole - part
    there = whole[1] > 0
    buckets = there.sum(axis=0)

    def excess(ours: Array, theirs: Array) -> Array:
        return ratio(ours[0], ours[1]) - ratio(theirs[0], theirs[1])

    ours, theirs = part.sum(axis=1, keepdims=True), rest.sum(axis=1, keepdims=True)
    left_out = np.where(there, excess(ours - part, theirs - rest), 0)
    squares = ((left_out - ratio(left_out.sum(axis=0), buckets)) ** 2 * there).sum(axis=0)
    error = np.sqrt(squares * ratio(buckets - 1, buckets))
    # A part that lies in few buckets has shown little of how it varies.
    freedom = np.minimum((part[1] > 0).sum(axis=0), (rest[1] > 0).sum(axis=0)) - 1
    scores = excess(ours, theirs)[0] / np.maximum(error, 1e-12)
    tails: Array = np.nan_to_num(stdtr(np.where(freedom > 0, freedom, np.nan), -scores), nan=1)
    return tails
