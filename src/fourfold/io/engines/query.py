"""The result of `sql`, which DuckDB streams in batches."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import pyarrow as pa

from fourfold.errors import FourfoldError, option, option_name, require, shown
from fourfold.io.formats.frames import StreamTable, duckdb_reader
from fourfold.io.request import Request

_BATCH_ROWS = 1 << 17


@contextmanager
def query_table(request: Request) -> Iterator[StreamTable]:
    duckdb = require("duckdb", "sql", option("sql"))
    with tempfile.TemporaryDirectory(prefix="fourfold-") as folder:
        settings = {
            "temp_directory": f"{folder}/spill",
            # It would keep every file that it reads, up to most of the machine's memory.
            "enable_external_file_cache": False,
            "autoinstall_known_extensions": False,
            **({"threads": request.threads} if request.threads else {}),
        }
        with duckdb.connect(config=settings) as database:
            with _running(duckdb):
                database.execute("SET enable_progress_bar = false")
                # A table's name must not find one of this function's variables.
                database.execute("SET python_enable_replacements = false")
                database.execute("SET TimeZone = ?", [str(request.timezone or "UTC")])
                statements = database.extract_statements(str(request.sql))
                if not statements or statements[-1].type != duckdb.StatementType.SELECT:
                    raise FourfoldError(
                        f"{option_name('sql')} is {shown(request.sql)}, which gives no rows. End "
                        "it with a query, such as SELECT * FROM 'predictions/*.parquet'."
                    )
                for statement in statements[:-1]:
                    database.execute(statement)
                result = database.table_function("query", [statements[-1].query])
                schema = pa.table(result.limit(0)).schema

            def batches(fields: list[int]) -> Iterator[pa.RecordBatch]:
                with _running(duckdb):
                    chosen = result.project(", ".join(f"#{at + 1}" for at in fields))
                    yield from duckdb_reader(chosen, _BATCH_ROWS)

            yield StreamTable("the query", schema, batches)


@contextmanager
def _running(duckdb: ModuleType) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError, RuntimeError) as error:
        if "interrupted" in str(error).lower():
            raise KeyboardInterrupt from None
        cause = " ".join(str(error).partition("\n\nLINE")[0].split())[:500].rstrip(".")
        raise FourfoldError(f"DuckDB could not run the query: {cause}.") from error
