"""Reading which rows of a data file are deleted."""

import base64
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.errors import BadInputError, MissingInputError
from airflow_tfrecord.sources.lakehouse.snapshot import Deletes
from airflow_tfrecord.sources.parquet.reading import open_parquet
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.storage.location import Location

# Delta and Iceberg store a vector alike: its length, this, a 64-bit Roaring bitmap, and a CRC-32.
_MAGIC = (1681511377).to_bytes(4, "little")


def live_rows(unit: Unit, deletes: Sequence[Deletes]) -> NDArray[np.bool_]:
    """Tell for each row of a unit whether the table still has it."""
    assert unit.root is not None
    assert unit.stop is not None
    live = np.ones(unit.stop - unit.start, np.bool_)
    for each in deletes:
        file = unit.root.at(each.url)
        if each.url and file.stat() is None:
            raise MissingInputError(f"{file}, which says what is deleted of {unit.path}, does not exist.")
        for rows in _listed(file, each.listed_as) if each.listed_as else [_in_vector(file, each, unit)]:
            live[rows[(rows >= unit.start) & (rows < unit.stop)] - unit.start] = False
    return live


def _in_vector(file: Location, vector: Deletes, unit: Unit) -> NDArray[np.int64]:
    from pyroaring import BitMap64

    data, is_whole = base64.b64decode(vector.inline), True
    if (start := vector.offset) is not None:
        size = int.from_bytes(file.read(start, start + 4))
        framed = file.read(start + 4, start + 8 + size)
        data = framed[:size]
        is_whole = zlib.crc32(data).to_bytes(4) == framed[size:]
    try:
        if not is_whole or not data.startswith(_MAGIC):
            raise ValueError
        rows = BitMap64.deserialize(data[len(_MAGIC) :]) & BitMap64(range(unit.start, unit.stop or 0))
    except ValueError:
        raise BadInputError(
            f"The deletion vector of {unit.path}{f' in {file}' if vector.url else ''} is damaged."
        ) from None
    return np.array(rows.to_array(), np.int64)


def _listed(file: Location, data_file: str) -> Iterator[NDArray[np.int64]]:
    found = file.stat()
    assert found is not None
    unit = Unit(file.name, root=file.parent, files=(InputFile(file.name, found.size, found.identity),))
    with open_parquet(unit, read_dictionary=["file_path"]) as listing:
        column = [each.path for each in listing.schema].index("file_path")
        for index in range(listing.num_row_groups):
            known = listing.metadata.row_group(index).column(column).statistics
            if known and known.has_min_max and not known.min <= data_file <= known.max:
                continue
            for batch in listing.iter_batches(row_groups=[index], columns=["file_path", "pos"]):
                paths = batch["file_path"]
                yield (
                    batch["pos"].filter(pc.equal(paths.dictionary, data_file).take(paths.indices)).to_numpy()
                )
