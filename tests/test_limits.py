import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

import fourfold as ff


def test_the_docs_state_every_limit():
    page = (Path(__file__).resolve().parents[1] / "docs" / "limits.md").read_text()
    for name, default in asdict(ff.Limits()).items():
        assert f"| `{name}` | {default:,} |" in page


@pytest.mark.parametrize("limit", [{"cells": 0}, {"cells": 1.5}, {"labels": 2**21}])
def test_an_impossible_limit_is_refused_by_name(limit):
    with pytest.raises(ff.FourfoldError, match=f"Limits.{next(iter(limit))}"):
        ff.Limits(**limit)


UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
from pathlib import Path
import numpy as np, pytest, fourfold as ff

def refused(limit):
    return pytest.raises(ff.FourfoldError, match=f"Limits.{limit}")

ids = np.arange(6_000_000)
zeros, counter = np.zeros(len(ids), np.uint8), ff.ConfusionCounter(threads=2)
with refused("labels"):
    counter.update(zeros, ids * 1001)
with refused("groups"):
    counter.update(zeros, zeros, by=ids)
assert counter.snapshot().rows == 0
with refused("matrix_cells"):
    ff.ConfusionCounter(100_000).snapshot().matrix
with refused("cells"):
    # The default would take several GB to reach.
    ff.ConfusionCounter(limits=ff.Limits(cells=10**6)).update(ids // 3000, ids % 3000)
with refused("panes"):
    ff.Monitor(counter, window="365d", step="1s")
with refused("pending_ids"):
    ff.Monitor(counter).add_predictions(ids, zeros, time=1_800_000_000)
Path(sys.argv[1]).write_bytes(b"y,p\\n1,1\\n1," + b"x" * 40_000_000 + b"\\n")
with refused("line_bytes"):
    ff.evaluate(sys.argv[1], "y", "p", threads=2)
scored = ff.ConfusionCounter(score_type="raw", threads=2)
scored.update(ids % 2, scores=ids, by=ids // 2 % 3)
snapshot = scored.snapshot()
assert len(snapshot.roc_curve().fpr) <= ff.Limits().sketch_bins + 1
assert len(snapshot.groups[0].roc_curve().fpr) <= ff.Limits().group_sketch_bins + 1
low, high = snapshot.bounds("roc_auc")
assert low <= 0.5 + 1 / len(ids) <= high
# The cap also counts what is only reserved, so what was really used is checked too.
kilobytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
assert kilobytes < 1_800_000, kilobytes
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_passing_each_limit_is_handled_under_a_cap_on_memory_and_time(tmp_path):
    # Each thread of a numerical library reserves memory, which counts against the cap.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", UNDER_A_CAP, tmp_path / "long.csv"]
    subprocess.run(command, env=environment, check=True)
