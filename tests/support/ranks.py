"""Run a script as two gloo ranks on loopback, or an example as its user would."""

import os
import pickle
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OFFLINE = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}


def run_example(name, folder):
    command = [sys.executable, str(ROOT / "examples" / name)]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | OFFLINE, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def run_ranks(module, folder):
    """Run `python -m module FOLDER` twice at once, and return what each rank reported."""
    paths = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    # The ranks meet through a file. With a port named, Lightning does not look for a free one.
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    environment = os.environ | OFFLINE | shared | {"PYTHONPATH": paths}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", module, str(folder)],
            cwd=folder,
            env=environment | {"RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [pickle.loads((folder / f"rank{rank}.pickle").read_bytes()) for rank in "01"]


@contextmanager
def as_rank():
    """Join the other rank. Gives this one's number, the folder, and a dict to report in."""
    import torch.distributed as dist

    rank, folder, report = int(os.environ["LOCAL_RANK"]), Path(sys.argv[1]), {}
    dist.init_process_group("gloo", init_method=(folder / "meet").as_uri(), rank=rank, world_size=2)
    yield rank, folder, report
    (folder / f"rank{rank}.pickle").write_bytes(pickle.dumps(report))
    dist.barrier()
    dist.destroy_process_group()
