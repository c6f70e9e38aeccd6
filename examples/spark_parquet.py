"""Evaluate a partitioned Parquet folder of made-up predictions on a local Spark. It needs Java.

python examples/spark_parquet.py
"""

import os
import sys
import tempfile

from pyspark.sql import SparkSession

import fourfold as ff
import fourfold.spark


def local_spark():
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    return (
        SparkSession.builder.master("local[2]")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .getOrCreate()
    )


def main():
    with local_spark() as spark, tempfile.TemporaryDirectory() as folder:
        predictions = spark.range(100_000).selectExpr(
            "id % 4 AS y",
            "IF(rand(0) < 0.8, id % 4, floor(rand(1) * 4)) AS p",
            "array('EU', 'US', 'JP')[id % 3] AS region",
        )
        predictions.write.partitionBy("region").parquet(folder, mode="overwrite")
        frame = spark.read.parquet(folder)
        snapshot = fourfold.spark.evaluate(frame, truth="y", pred="p", by="region")
        assert snapshot == ff.evaluate(folder, truth="y", pred="p", by="region")
    print(snapshot.report())
    print("The cluster's result equals one machine's.")


if __name__ == "__main__":
    main()
