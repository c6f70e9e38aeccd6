"""S3, against moto's emulator on loopback."""

import gzip
import io
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.tables import CELLS, COLUMNS, CSV, cells

import fourfold as ff

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def endpoint():
    pytest.importorskip("moto.server")
    boto3 = pytest.importorskip("boto3")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("no_proxy", "127.0.0.1")
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            wait_for(server, port)
            fill(boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}"))
            yield f"?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
        finally:
            server.terminate()
            server.wait()


def wait_for(server, port):
    for _ in range(1200):
        assert server.poll() is None, "moto did not start"
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    pytest.fail("moto did not answer")


def fill(client):
    pq.write_table(pa.table(COLUMNS), parquet := io.BytesIO())
    np.save(array := io.BytesIO(), COLUMNS["y_true"])
    objects = {
        "a.csv": CSV.encode(),
        "a.csv.gz": gzip.compress(CSV.encode()),
        "ragged.csv": (CSV + "7,cat\n").encode(),
        "truth.npy": array.getvalue(),
        "run/day=1/part-0.parquet": parquet.getvalue(),
        "run/day=2/part-0.parquet": parquet.getvalue(),
        "run/_SUCCESS": b"",
        "run/_temporary/0/day=1/part-0.parquet": parquet.getvalue(),
        "run/day=1/part-0.parquet._COPYING_": parquet.getvalue(),
        "delta/_delta_log/00000000000000000000.json": b"{}",
        "delta/day=1/old.parquet": parquet.getvalue(),
        "delta/day=1/new.parquet": parquet.getvalue(),
    }
    client.create_bucket(Bucket="predictions")
    for key, body in objects.items():
        client.put_object(Bucket="predictions", Key=key, Body=body)


@pytest.mark.parametrize("key", ["a.csv", "a.csv.gz", "run/day=1/part-0.parquet", "run/*=2"])
def test_objects(endpoint, small_blocks, key):
    assert cells(ff.evaluate(f"s3://predictions/{key}{endpoint}")) == CELLS


@pytest.mark.parametrize("key", ["run", "run/", "run/**/*.parquet"])
def test_partitioned_folders(endpoint, key):
    snapshot = ff.evaluate(f"s3://predictions/{key}{endpoint}", by="day")
    assert [cells(group) for group in snapshot.groups.values()] == [CELLS, CELLS]


@pytest.mark.parametrize(
    "keys",
    ["delta/day=1", "d*/**/*.parquet", "delta/day=1/old.parquet delta/day=1/new.parquet"],
)
def test_a_versioned_table_is_refused(endpoint, keys):
    with pytest.raises(ff.FourfoldError, match="Delta table, at predictions/delta"):
        ff.evaluate([f"s3://predictions/{key}{endpoint}" for key in keys.split()])


def test_the_current_rows_of_tables(endpoint, tmp_path):
    address, table = os.environ["AWS_ENDPOINT_URL"], pa.table(COLUMNS)
    store = {"AWS_ENDPOINT_URL": address, "AWS_REGION": "us-east-1", "AWS_ALLOW_HTTP": "true"}
    write = pytest.importorskip("deltalake").write_deltalake
    catalog = pytest.importorskip("pyiceberg.catalog.sql").SqlCatalog(
        "c",
        uri=f"sqlite:///{tmp_path}/c.db",
        warehouse="s3://predictions/lake",
        **{"s3.endpoint": address, "s3.region": "us-east-1"},
    )
    catalog.create_namespace("db")
    iceberg = catalog.create_table("db.t", table.schema)
    iceberg.append(table)
    iceberg.overwrite(table)
    catalog.engine.dispose()
    for _ in range(2):
        write("s3://predictions/lake/d", table, mode="overwrite", storage_options=store)
    for root in ("s3://predictions/lake/d", iceberg.location()):
        assert cells(ff.evaluate(root + endpoint)) == CELLS


def test_a_large_parquet_file_is_read_by_the_kernels(endpoint, monkeypatch):
    monkeypatch.setattr("fourfold.io.formats.parquet.KERNELS_FROM_ROWS", 0)
    monkeypatch.setattr("fourfold.io.formats.parquet.ParquetTable._with_arrow", None)
    assert cells(ff.evaluate(f"s3://predictions/run/day=1{endpoint}")) == CELLS


def test_a_truth_file(endpoint):
    truth = f"s3://predictions/truth.npy{endpoint}"
    assert cells(ff.evaluate(f"s3://predictions/a.csv{endpoint}", truth_file=truth)) == CELLS


def test_faults_name_the_object_and_never_the_password(endpoint):
    with pytest.raises(ff.FourfoldError, match=r"^s3://predictions/ragged\.csv, line 8"):
        ff.evaluate(f"s3://dummy:secret@predictions/ragged.csv{endpoint}")
    with pytest.raises(ff.FourfoldError, match=r"^s3://predictions/none\.csv cannot be opened"):
        ff.evaluate(f"s3://dummy:secret@predictions/none.csv{endpoint}")
