"""The `race` fixture, which times fourfold beside its peers, and the table of ratios."""

import json
import os
import platform
import statistics
import time
from importlib import metadata
from pathlib import Path

import pytest

PEERS = [
    "numba",
    "numpy",
    "pyarrow",
    "polars",
    "duckdb",
    "scikit-learn",
    "torch",
    "torchmetrics",
    "rapidstats",
    "river",
    "seqeval",
    "monai",
]
RESULTS = []


def pytest_addoption(parser):
    parser.addoption("--results", type=Path, help="merge this run's rows into a JSON file")


@pytest.fixture(autouse=True)
def _cached_bytecode(monkeypatch):
    """As after any install. Else each process that is timed would compile all that it imports."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def _seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


@pytest.fixture
def race(benchmark, request):
    """Check that all sides agree, then time them in turns and compare the medians.

    `ours` and each of `peers` take no arguments. `agree(our_result, peer_result)` must be true.
    `rows` is what one call handles, and `target` the wanted ratio to the fastest peer.
    """

    def run(workload, *, ours, peers, agree, rows, target=None, rounds=7, note=""):
        result = ours()
        times = {}
        for name, peer in peers.items():
            assert agree(result, peer()), f"{name} gives another result"
            times[name] = [_seconds(peer)]
        # A peer far behind the fastest needs no more rounds.
        close = [name for name in peers if times[name][0] < 2 * min(min(times.values()))]

        def time_peers():
            for name in close:
                times[name].append(_seconds(peers[name]))
            # Idle OpenMP workers of a peer spin for a while, and would take a core from us.
            time.sleep(0.02)

        benchmark.pedantic(ours, setup=time_peers, rounds=rounds)
        row = {
            "workload": workload,
            "case": request.node.nodeid,
            "rows": rows,
            "seconds": benchmark.stats.stats.median,
            "peers": {name: statistics.median(each) for name, each in times.items()},
            "target": target,
            "note": note,
        }
        RESULTS.append(row)
        return row

    return run


@pytest.fixture
def record(request):
    """Report a figure that is no race, such as peak memory, with its target in words."""

    def add(workload, value, target="", met=None):
        row = {"workload": workload, "case": request.node.nodeid, "value": value}
        RESULTS.append(row | {"target": target, "met": met})

    return add


def _machine():
    cpu = platform.processor()
    if (info := Path("/proc/cpuinfo")).exists():
        lines = [line for line in info.read_text().splitlines() if line.startswith("model name")]
        cpu = lines[0].partition(":")[2].strip() if lines else cpu
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    return {
        "cpu": f"{os.cpu_count()}-core {cpu} ({platform.machine()})",
        "python": platform.python_version(),
        "versions": {name: installed[name] for name in PEERS if name in installed},
    }


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("fourfold against the fastest peer")
    for row in RESULTS:
        if "peers" in row:
            peer = min(row["peers"], key=row["peers"].get)
            ratio = row["peers"][peer] / row["seconds"]
            short = " SHORT" if ratio < (row["target"] or 0) else ""
            target = f" (target {row['target']:g}x){short}" if row["target"] else ""
            figure = f"{row['rows'] / row['seconds'] / 1e6:9,.1f} M rows/s {ratio:7.2f}x {peer}"
        else:
            figure = row["value"]
            target = f" (target {row['target']})" if row["target"] else ""
            target += " SHORT" if row["met"] is False else ""
        terminalreporter.line(f"{row['workload']:<52} {figure}{target}")
    if path := config.getoption("--results"):
        rows = json.loads(path.read_text())["rows"] if path.exists() else []
        merged = {row["workload"]: row for row in rows + RESULTS}
        path.write_text(json.dumps({**_machine(), "rows": list(merged.values())}, indent=1) + "\n")
