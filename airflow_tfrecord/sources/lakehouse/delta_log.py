"""
Fetching the part of a Delta table's log that one version needs.

``deltalake`` then reads that copy. So it needs no credentials of its own, and sees one fixed state.
"""

import io
import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_tfrecord.errors import BadInputError, InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.lakehouse.markers import DELTA_LOG
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.store import FileInfo

_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|(\.[-\w]+))?\.(?:parquet|json)")


def fetch_log(table: Location, version: int | None, as_of: datetime | None, folder: Path) -> int:
    """Copy into a folder the last checkpoint before a version and the commits since. Return the version."""
    log = table / DELTA_LOG
    files = log.files()
    commits = {int(found[1]): name for name in files if (found := _COMMIT.fullmatch(name))}
    checkpoints = _whole_checkpoints(files)
    if not commits and not checkpoints:
        raise MissingInputError(f"{table} is not a Delta table: it has no {DELTA_LOG}.", is_absent=True)
    latest = max([*commits, *checkpoints])
    if as_of is not None:
        numbers = sorted(commits)
        count = bisect_right(numbers, as_of.timestamp(), key=lambda n: _time_of(log, files[commits[n]]))
        if not count:
            raise InvalidSpecError(f"The log of {table} has no version from as early as {as_of.isoformat()}.")
        version = numbers[count - 1]
    version = latest if version is None else version
    if not 0 <= version <= latest:
        raise MissingInputError(f"{table} has no version {version}. Its latest is {latest}.")
    start = max((number for number in checkpoints if number <= version), default=-1)
    for number in (number for number in range(start + 1, version + 1) if number not in commits):
        raise BadInputError(
            f"Version {version} of {table} cannot be read, because its log no longer has the commit {number}."
        )
    names = [*checkpoints.get(start, ()), *(name for n, name in commits.items() if start <= n <= version)]
    sidecars = (log / "_sidecars").files().values() if start >= 0 else ()

    def fetch(file: FileInfo) -> None:
        copy = folder / DELTA_LOG / log.relative(file.url)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("wb") as output:
            output.writelines(RangedReader(log.at(file.url), file.size).chunks())

    log.each(fetch, [*map(files.__getitem__, names), *sidecars])
    return version


def partition_values(folder: Path) -> Iterator[tuple[str, str | None]]:
    """Yield each partition column with a value as a fetched log spells it, for the files that are current."""
    added: dict[str, Any] = {}
    # A checkpoint's parts come first, and then the commits in their order.
    for file in sorted(
        (folder / DELTA_LOG).rglob("*.*"), key=lambda file: (bool(_COMMIT.fullmatch(file.name)), file)
    ):
        if file.suffix == ".parquet":
            table = (
                pq.read_table(file, columns=["add"]) if "add" in pq.read_schema(file).names else pa.table({})
            )
            adds = (
                table.flatten().select(["add.path", "add.partitionValues"]).to_pylist()
                if table.num_columns
                else []
            )
            added |= {add["add.path"]: add["add.partitionValues"] for add in adds}
            continue
        for action in map(json.loads, filter(bytes.strip, file.read_bytes().splitlines())):
            if add := action.get("add"):
                added[add["path"]] = add.get("partitionValues")
            elif (
                (remove := action.get("remove"))
                and not remove.get("deletionVector")
                and remove["path"] in added
            ):
                added[remove["path"]] = None
    return (item for values in added.values() for item in dict(values or {}).items())


def _whole_checkpoints(files: dict[str, FileInfo]) -> dict[int, list[str]]:
    """Pass over one that is in several parts, of which some are not there."""
    parts = defaultdict(list)
    for found in filter(None, map(_CHECKPOINT.fullmatch, sorted(files))):
        parts[int(found[1]), int(found[2] or 1), found[3]].append(found[0])
    return {number: names for (number, count, _), names in parts.items() if len(names) == count}


def _time_of(log: Location, commit: FileInfo) -> float:
    """Take the time that a commit states. That of its file changes when a table is copied."""
    for line in io.BufferedReader(RangedReader(log.at(commit.url), commit.size), 1 << 16):
        if b'"commitInfo"' in line:
            try:
                info = json.loads(line).get("commitInfo") or {}
            except ValueError:
                raise BadInputError(f"{commit.url} is damaged.") from None
            if stated := info.get("inCommitTimestamp") or info.get("timestamp"):
                return stated / 1000
    return commit.modified
