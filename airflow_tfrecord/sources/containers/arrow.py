"""Arrow's IPC files and streams."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError, InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.base import Listing, ListingContext, Output
from airflow_tfrecord.sources.files import TableSource
from airflow_tfrecord.sources.files.window import Window
from airflow_tfrecord.sources.sizes import BATCH_ROWS, UNIT_BYTES
from airflow_tfrecord.sources.units import Found, Unit
from airflow_tfrecord.spec.limits import MAX_ARROW_BATCH_BYTES
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read

SAVED_STATE, SAVED_SPLITS = "state.json", "dataset_dict.json"
_FILE_SIGNATURE = b"ARROW1"
_INDEX_LOST = 'The pandas index "{}" is a range, which has no column. To keep it, use reset_index first.'


@dataclass(frozen=True, kw_only=True, repr=False)
class Arrow(TableSource):
    """Arrow or Feather files, or what Hugging Face's ``save_to_disk`` wrote. See ``TableSource``."""

    file_pattern: ClassVar[str] = r"\.(arrows?|feather|ipc)$"
    _has_header: ClassVar[bool] = True
    _has_footer: ClassVar[bool] = True

    def find_at(self, path: Any, hidden: Callable[[str], bool], output: Output | None) -> Found:
        """Of a saved dataset, read the files that it lists. Others in its folder are caches of its rows."""
        root, files, notes = super().find_at(path, hidden, output)
        if isinstance(path, Window) or root.url != Location.parse(path).url:
            return _without_caches(Found(root, files, notes))
        if (root / SAVED_SPLITS).stat():
            splits = _listed(root / SAVED_SPLITS, "splits") or ["train"]
            if splits[1:]:
                raise InvalidSpecError(
                    f"{root} holds the splits {', '.join(splits)}, which one source would merge. Give each "
                    f'its own, as in splits={{"{splits[0]}": sources.Arrow("{root / splits[0]}")}}.'
                )
            return self.find_at(f"{str(path).rstrip('/')}/{splits[0]}", hidden, output)
        listed = _listed(root / SAVED_STATE, "_data_files") if (root / SAVED_STATE).stat() else None
        if listed is None:
            return _without_caches(Found(root, files, notes))
        if _listed(root / SAVED_STATE, "_indices_data_files"):
            raise BadInputError(f"{root} selects its rows through an index. Load it and save it again.")
        by_name, names = {file.name: file for file in files}, [each["filename"] for each in listed]
        for name in (name for name in names if name not in by_name):
            raise MissingInputError(f"{root} lacks {name}, which its {SAVED_STATE} lists.")
        return Found(root, [by_name[name] for name in names], [])

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.sources.files.huggingface import agreed

        def schema_of(unit: Unit) -> Any:
            with _opened(unit) as reader:
                return reader.schema

        features_of = partial(self._huggingface_features_of, context, schema_of)
        listing = super().listing(context)
        firsts = [unit for unit in listing.units if not unit.start]
        found = firsts[0].root.each(features_of, firsts) if firsts and firsts[0].root else []
        return replace(listing, features=agreed(dict(found)))

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        """Divide a file by its record batches. A stream has no list of those."""
        if not is_large:
            return [whole]
        with _opened(whole) as reader:
            count, size = getattr(reader, "num_record_batches", 0), whole.files[0].size
        if not count:
            return [whole]
        _check_batch_size(whole, size // count)
        parts = min(count, -(-size // UNIT_BYTES))
        edges = [count * part // parts for part in range(parts + 1)]
        return [replace(whole, start=a, stop=b, size=size // parts) for a, b in pairwise(edges)]

    def read_file(self, unit: Unit) -> Iterator[Read]:
        from airflow_tfrecord.schema.extensions import interpreted, range_index
        from airflow_tfrecord.sources.rows import Rows

        with _opened(unit) as reader:
            batches, count = reader, 0
            if hasattr(reader, "num_record_batches"):
                batches = map(reader.get_batch, range(unit.start, unit.stop or reader.num_record_batches))
            if (index := range_index(reader.schema)) and self.wants(index[0]):
                yield _INDEX_LOST.format(index[0])
            for whole in batches:
                _check_batch_size(unit, whole.nbytes)
                # Arrow trusts the offsets in a file, and would read past a buffer if they were damaged.
                whole.validate(full=True)
                for start in range(0, len(whole), BATCH_ROWS):
                    batch = interpreted(whole.slice(start, BATCH_ROWS))
                    yield from Rows.counted_from(count + start, batch).in_parts()
                count += len(whole)


@contextmanager
def _opened(unit: Unit) -> Iterator[Any]:
    import pyarrow as pa

    from airflow_tfrecord.sources.files.opening import open_file, reading_as

    options = pa.ipc.IpcReadOptions(use_threads=False)
    with reading_as("Arrow", unit):
        is_file = open_file(unit).read(len(_FILE_SIGNATURE)) == _FILE_SIGNATURE
        yield (pa.ipc.open_file if is_file else pa.ipc.open_stream)(open_file(unit), options=options)


def _without_caches(found: Found) -> Found:
    """Leave out the copies of a saved dataset's rows that Hugging Face's map and filter put beside it."""
    root, files, notes = found
    places = ((file, root / file.name) for file in files)
    caches = {
        file for file, at in places if at.name.startswith("cache-") and (at.parent / SAVED_STATE).stat()
    }
    if len(caches) in (0, len(files)):
        return found
    note = (
        f"Passed over {len(caches):,} of Hugging Face's cache files, such as {min(f.name for f in caches)}."
    )
    return Found(root, [file for file in files if file not in caches], [*notes, note])


def _check_batch_size(unit: Unit, size: int) -> None:
    if size > MAX_ARROW_BATCH_BYTES:
        raise BadInputError(
            f"{unit.path} has a record batch of {size:,} bytes, past the limit of {MAX_ARROW_BATCH_BYTES:,}. "
            "A batch is read whole. Write the file with smaller ones, or as Parquet."
        )


def _listed(file: Location, field: str) -> Any:
    try:
        return json.loads(file.read()).get(field)
    except (ValueError, AttributeError):
        raise BadInputError(f"{file} is damaged, or is not that of a Hugging Face dataset.") from None
