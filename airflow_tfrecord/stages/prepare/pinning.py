"""What has to be read of the listed files before they are scanned: hashes, and where to divide."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.sources.base import Reader
from airflow_tfrecord.sources.files import TableSource
from airflow_tfrecord.sources.units import ABSENT, InputFile, Unit
from airflow_tfrecord.stages.prepare.scan_unit import changed_while_read
from airflow_tfrecord.staging.digests import Hasher
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.receipts import Receipts, map_over
from airflow_tfrecord.storage.identities import with_digest
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError


@dataclass(frozen=True)
class Pinner:
    """Completes the listings of one build. It needs a ``hasher`` if another machine may read local files."""

    engine: Engine
    area: Area
    hasher: Hasher | None

    def pinned(self, title: str, reader: Reader, units: list[Unit]) -> list[Unit]:
        return self._divided(
            title, reader, _with_digests(self.hasher, title, units) if self.hasher else units
        )

    def _divided(self, title: str, reader: Reader, units: list[Unit]) -> list[Unit]:
        large = [unit for unit in units if unit.dividing_cost]
        if not large:
            return units
        assert isinstance(reader, TableSource)
        receipts, costs = (
            Receipts(self.area.input, list[list[Unit]], "prepare"),
            [u.dividing_cost for u in large],
        )
        parts = iter(
            map_over(self.engine, f"Dividing {title}", receipts, partial(_divided, reader), large, costs)
        )
        return [part for unit in units for part in (next(parts) if unit.dividing_cost else [unit])]


def _with_digests(hasher: Hasher, title: str, units: list[Unit]) -> list[Unit]:
    listed = dict.fromkeys((u.root, u.files) for u in units if u.root and u.root.is_local and u.files)
    groups = [(root, tuple(file for file in files if file.identity != ABSENT)) for root, files in listed]
    pinned: dict[tuple[Location | None, InputFile], InputFile] = {}
    for (root, files), digests in zip(
        groups, hasher.digests(f"Hashing the files of {title}", groups), strict=True
    ):
        for file, digest in zip(files, digests, strict=True):
            # The listing may have read its footer, so it has to be the very same until it is hashed.
            now = (root / file.name).stat()
            if digest is None or now is None or now.identity != file.identity:
                raise changed_while_read((root / file.name).url)
            pinned[root, file] = replace(file, identity=with_digest(file.identity, digest))
    if not pinned:
        return units
    return [replace(unit, files=tuple(pinned.get((unit.root, f), f) for f in unit.files)) for unit in units]


def _divided(source: TableSource, units: Sequence[Unit]) -> list[list[Unit]]:
    try:
        return [source.divide(replace(unit, dividing_cost=0), is_large=True) for unit in units]
    except NotFoundError as error:
        raise changed_while_read(error.args[0]) from None
