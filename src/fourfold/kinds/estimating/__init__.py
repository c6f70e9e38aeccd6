"""Metrics without labels, by NannyML's confidence-based estimation.

- The *calibration* says how often each score came true in a labelled *baseline*.
- The tally is a confusion tally in which the prediction stands in for the truth.

It is not among `KINDS`, since it takes no truth, and so no switch of `eval` chooses it.
"""
