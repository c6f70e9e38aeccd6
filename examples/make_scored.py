"""Write scored.csv: three simulated weeks of a fraud model, whose cases get harder each week."""

from pathlib import Path

import numpy as np

random, lines = np.random.default_rng(0), ["time,score,fraud"]
for day in range(21):
    spread = (0.3, 0.8, 2.5)[day // 7]
    for score in random.beta(spread, 1.5 * spread, 80).round(2):
        lines.append(f"2026-03-{day + 2:02},{score},{int(random.random() < score)}")
Path(__file__).with_name("scored.csv").write_text("\n".join([*lines, ""]))
