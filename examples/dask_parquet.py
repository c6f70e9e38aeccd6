"""Evaluate a partitioned Parquet folder of made-up predictions on a local Dask cluster.

python examples/dask_parquet.py
"""

import tempfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import fourfold as ff
import fourfold.dask


def write_predictions(folder, rows=100_000):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, rows)
    pred = np.where(rng.random(rows) < 0.8, truth, rng.integers(0, 4, rows))
    frame = pd.DataFrame({"y": truth, "p": pred, "region": rng.choice(["EU", "US", "JP"], rows)})
    frame.to_parquet(folder, partition_cols=["region"])


def main():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster), tempfile.TemporaryDirectory() as folder:
        write_predictions(folder)
        snapshot = fourfold.dask.evaluate(dd.read_parquet(folder), truth="y", pred="p", by="region")
        assert snapshot == fourfold.dask.evaluate(folder, truth="y", pred="p", by="region")
        assert snapshot == ff.evaluate(folder, truth="y", pred="p", by="region")
    print(snapshot.report())
    print("The cluster's result equals one machine's.")


if __name__ == "__main__":
    main()
