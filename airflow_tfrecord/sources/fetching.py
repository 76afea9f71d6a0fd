"""Fetching the small files of many units ahead of their readers, each with one request."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from airflow_tfrecord.sources.sizes import SMALL_FILE_BYTES
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.storage.location import ContentEncodingError, Location
from airflow_tfrecord.storage.store import NotFoundError


def fetched(units: Sequence[Unit], spool: Location) -> Iterator[Unit]:
    """Yield the units, each with its ``content`` if that is small."""

    def fetch(unit: Unit) -> Unit:
        # Whoever then reads the unit says what it means that its file is gone, or compressed.
        with suppress(NotFoundError, ContentEncodingError):
            if unit.spool and unit.spool_row is None and unit.spool.size <= SMALL_FILE_BYTES:
                return replace(unit, content=(spool / unit.spool.name).read())
            if not unit.spool and unit.root and is_small_file(unit):
                [file] = unit.files
                return replace(unit, content=(unit.root / file.name).read(0, file.size, file.identity))
        return unit

    return ((not units[0].spool and units[0].root) or spool).ahead(fetch, units)


def is_small_file(unit: Unit) -> bool:
    """Tell whether a unit's rows lie in one small file."""
    return len(unit.files) == 1 and not unit.row_per_file and unit.files[0].size <= SMALL_FILE_BYTES
