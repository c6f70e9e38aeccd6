"""Write the simulated orders that docs/review.md reviews: `python examples/make_orders.py`.

A model scores each order for the chance that it is sent back. Two faults are planted in
orders.csv.gz: the model misses the returns of customers under 25, and from 19 October it misses
more of everyone's. orders_summer.csv.gz, the baseline, has only the first.
"""

import csv
import gzip
import io
from pathlib import Path

import numpy as np

CHANGE = np.datetime64("2026-10-19")


def write_orders(name: str, first: str, end: str, rows: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    minutes = (np.datetime64(end, "m") - np.datetime64(first, "m")).astype(int)
    placed = np.datetime64(first, "m") + np.sort(random.integers(0, minutes, rows))
    age = random.integers(18, 70, rows)
    channel = random.choice(["web", "app", "test"], rows, p=[0.55, 0.43, 0.02])
    returned = random.random(rows) < 0.35
    signal = random.normal(3.0 * returned - 1.5)
    signal -= returned * (0.9 * (age < 25) + 0.6 * (placed >= CHANGE))
    # But for the faults, this is the true chance.
    score = 1 / (1 + np.exp(-3 * signal) * 0.65 / 0.35)

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["placed", "age", "channel", "returned", "score"])
    writer.writerows(
        zip(placed.astype(str), age, channel, returned * 1, score.round(2), strict=True)
    )
    Path(__file__).with_name(name).write_bytes(gzip.compress(text.getvalue().encode(), mtime=0))


if __name__ == "__main__":
    write_orders("orders_summer.csv.gz", "2026-08-03", "2026-09-07", 4_000, seed=1)
    write_orders("orders.csv.gz", "2026-09-07", "2026-11-05", 8_000, seed=2)
