"""The flights from a table, through steps and into many splits, each beside the plain build."""

import shutil
import time
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import yaml

from benchmarks.measure import FOLDER, OUTPUT, PROGRAM, REPEATS, Measurement, build_command, in_turns


def _command(name: str, source: dict[str, Any], ratios: dict[str, int] | None = None) -> list[object]:
    spec = {"name": "benchmark", "version": "1.0.0", "data_dir": str(OUTPUT)}
    source = source | {"key": "id"}
    splits = {"source": source, "ratios": ratios} if ratios else {"splits": {"train": source}}
    (path := FOLDER / f"{name}.yaml").write_text(yaml.safe_dump(spec | splits))
    return [PROGRAM, "build", f"--spec={path}"]


def _plain(flights: Path) -> list[object]:
    return _command("plain", {"kind": "parquet", "path": str(flights)})


def _beside_its_files(table: Path) -> list[Measurement]:
    """Compare with a copy of the data files, which is known to be no table without a look at any log."""
    files = table.with_suffix(".files")
    if not files.exists():
        shutil.copytree(table, files, ignore=shutil.ignore_patterns("_delta_log", "metadata"))
    return in_turns([build_command(path, "--key=id") for path in (table, files)])


@cache
def delta(flights: Path) -> list[Measurement]:
    """Measure a Delta table, and its files."""
    from deltalake import write_deltalake

    if not (table := FOLDER / "delta").exists():
        write_deltalake(table, pq.read_table(flights))
    return _beside_its_files(table)


@cache
def iceberg(flights: Path) -> list[Measurement]:
    """Measure an Iceberg table, and its files."""
    from pyiceberg.catalog import load_catalog

    if not (table := FOLDER / "iceberg").exists():
        catalog, rows = load_catalog("lake", type="in-memory", warehouse=str(FOLDER)), pq.read_table(flights)
        catalog.create_namespace("nyc")
        catalog.create_table("nyc.flights", rows.schema, location=str(table)).append(rows)
    return _beside_its_files(table)


@cache
def postgres(flights: Path) -> list[Measurement]:
    """Measure a query, and the build from Parquet plus the time that COPY takes. The server is local."""
    import psycopg
    from adbc_driver_postgresql import dbapi

    from tests.support.postgres import running_postgres

    with running_postgres() as address:
        url = address.replace("+psycopg2", "")
        with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("flights", pq.read_table(flights))
            cursor.execute("VACUUM ANALYZE flights")
        query = {"kind": "sql", "query": "SELECT * FROM flights", "url": url}
        ours, plain = in_turns([_command("postgres", query), _plain(flights)])
        times = []
        for _ in range(REPEATS):
            started = time.perf_counter()
            with psycopg.connect(url) as client:
                # The server writes the file itself, which is the fastest way to one.
                client.execute("COPY flights TO PROGRAM 'cat > flights.csv' (FORMAT csv)")
            times.append(time.perf_counter() - started)
    return [ours, plain._replace(seconds=plain.seconds + sorted(times)[REPEATS // 2])]


@cache
def stepped(flights: Path) -> list[Measurement]:
    """Measure a condition that every row meets, and a column in place of another, and the plain build."""
    steps = [
        {"kind": "where", "condition": "distance > 0"},
        {"kind": "select", "expressions": ["* EXCLUDE (air_time)", "distance / air_time AS speed"]},
    ]
    source = {"kind": "parquet", "path": str(flights), "steps": steps}
    return in_turns([_command("stepped", source), _plain(flights)])


@cache
def in_twenty_splits(table: Path) -> list[Measurement]:
    """Measure 20 equal splits, and one."""
    ratios = {f"part{number}": 1 for number in range(20)}
    return in_turns([_command("twenty", {"kind": "parquet", "path": str(table)}, ratios), _plain(table)])
