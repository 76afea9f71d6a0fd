"""The nearest job in DuckDB, which encodes no Examples. Run as ``KEY|as_of INPUT OUTPUT``."""

import sys
from pathlib import Path

import duckdb

if __name__ == "__main__":
    key, source, output = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    output.mkdir()
    files = source / "**/*.parquet" if source.is_dir() else source
    query = f"FROM '{files}' ORDER BY md5_number('train' || {key})"
    if key == "as_of":
        from benchmarks.with_steps import AS_OF

        tables = (f"{name} AS (FROM '{source}/{name}.parquet')" for name in ("events", "users"))
        query = f"WITH {', '.join(tables)} {AS_OF}"
    duckdb.execute(f"COPY ({query}) TO '{output}/out.parquet'")
