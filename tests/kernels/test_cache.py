"""The compile cache: raced, damaged, and with nowhere to go."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import fourfold

COUNT = """
import sys, numpy as np, fourfold as ff
labels = np.arange(30_000).astype(sys.argv[1]) % 3
counter = ff.ConfusionCounter()
counter.update(labels, labels)
assert counter.snapshot().matrix.trace() == 30_000
from fourfold.kernels.counting import count_cells
print(sum(count_cells.stats.cache_hits.values()), ff.__file__)
"""


def start(dtype, **environment):
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", COUNT, dtype]
    return subprocess.Popen(command, env=kept | environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0
    return output.split(maxsplit=1)


def test_eight_processes_on_a_cold_cache_and_then_a_damaged_one(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    for process in [start(dtype, **cache) for dtype in ("u1", "i8") * 4]:
        finish(process)
    finish(start("u1", **cache))
    assert finish(start("u1", **cache))[0] == "1"
    for ending in ("nbc", "nbi"):
        for file in tmp_path.rglob(f"*.{ending}"):
            file.write_bytes(file.read_bytes()[:40])
        assert finish(start("u1", **cache))[0] == "0"
        assert finish(start("u1", **cache))[0] == "1"


def test_no_folder_is_writable(tmp_path):
    # Files stand where the folders would go, since permissions do not stop root.
    package = tmp_path / "fourfold"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fourfold.__file__).parent, package, ignore=ignore)
    (package / "kernels" / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    process = start("i8", PYTHONPATH=str(tmp_path), HOME=str(home), XDG_CACHE_HOME=str(home))
    hits, location = finish(process)
    assert (hits, Path(location.strip()).parent) == ("0", package)
