"""The nearest job in DuckDB, which shuffles rows and encodes no Examples. Run as ``KEY INPUT OUTPUT``."""

import sys
from pathlib import Path

import duckdb

if __name__ == "__main__":
    key, source, output = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    output.mkdir()
    files = source / "**/*.parquet" if source.is_dir() else source
    duckdb.execute(f"COPY (FROM '{files}' ORDER BY md5_number('train' || {key})) TO '{output}/out.parquet'")
