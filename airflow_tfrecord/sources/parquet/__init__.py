"""Parquet files."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from airflow_tfrecord.sources.base import Listing, ListingContext
from airflow_tfrecord.sources.fetching import is_small_file
from airflow_tfrecord.sources.files import TableSource
from airflow_tfrecord.sources.parquet.dividing import row_ranges
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.spec.arguments import FLAG, require
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.schema.inference.profile import Profile
    from airflow_tfrecord.sources.rows import Read, Rows

# Of more files than this, the workers open the small ones, which they have to fetch anyway.
_FEW_FILES = 64
# A unit's detail, where its file's metadata changes its rows. It is part of what the cache knows them by.
_INTERPRETED, _INDEXED, _INDEX_LOST = "interpreted", "indexed", "index lost"
_NOTES = {
    _INDEXED: (
        "The pandas index of {} is a named range, and is added as a column. "
        "That is right if the rows are in the order that pandas had."
    ),
    _INDEX_LOST: (
        "{} lacks its pandas index, a named range that was written for other rows. "
        "To keep it, write the files with index=True."
    ),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Parquet(TableSource):
    """
    Parquet files, with nested types and partition folders. See ``TableSource`` for the other arguments.

    :param huggingface: Store as labels and images the columns that Hugging Face's metadata declares so.
    """

    huggingface: bool = True

    rereadable: ClassVar[bool] = True
    _has_header: ClassVar[bool] = True
    _has_footer: ClassVar[bool] = True
    file_pattern: ClassVar[str] = r"\.(parquet|parq|pq)(\.\w+)?$"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, huggingface=FLAG)

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        listing = super().listing(context)
        features = self._huggingface_features(listing.units, context) if self.huggingface else {}
        return replace(listing, features=features)

    def _notes_on(self, listing: Listing, with_rows: Collection[str]) -> list[str]:
        firsts = {unit.detail: unit.name for unit in reversed(listing.units)}
        notes = [note.format(firsts[detail]) for detail, note in _NOTES.items() if detail in firsts]
        return notes + super()._notes_on(listing, with_rows)

    def _huggingface_features(self, units: Sequence[Unit], context: ListingContext) -> dict[str, Any]:
        from airflow_tfrecord.sources.files.huggingface import agreed
        from airflow_tfrecord.sources.parquet.reading import open_parquet

        def schema_of(unit: Unit) -> Any:
            with open_parquet(unit) as file:
                return file.schema_arrow

        features_of = partial(self._huggingface_features_of, context, schema_of)
        if not units or units[0].root is None:
            return {}
        firsts = [unit for unit in units if not unit.start]
        # Of many files, only those of a set that has such metadata are worth opening here.
        if len(firsts) > _FEW_FILES and not any(features_of(unit)[1] for unit in (firsts[0], firsts[-1])):
            return {}
        return agreed(dict(units[0].root.each(features_of, firsts)))

    def check_files(self, root: Location, files: list[InputFile]) -> None:
        from airflow_tfrecord.sources.lakehouse.guard import check_not_stale

        check_not_stale(root, files)

    def _is_left_whole(self, whole: Unit, among: int) -> bool:
        return among > _FEW_FILES and is_small_file(whole)

    def _divided(self, unit: Unit) -> list[Unit]:
        return [unit] if unit.stop is not None else self.divide(unit, is_large=False)

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        from airflow_tfrecord.schema.extensions import is_interpreted, range_index
        from airflow_tfrecord.sources.parquet.footer import check_record_sizes
        from airflow_tfrecord.sources.parquet.reading import open_parquet

        with open_parquet(whole) as file:
            # The user's function may divide a large row.
            if not self._functions:
                check_record_sizes(file, whole.path, self.wants)
            schema = file.schema_arrow
            if (index := range_index(schema)) and self.wants(index[0]):
                whole = replace(whole, detail=_INDEXED if self._index_of(file) else _INDEX_LOST)
            elif is_interpreted(schema):
                whole = replace(whole, detail=_INTERPRETED)
            return row_ranges(file, whole, is_large)

    def read_file(self, unit: Unit) -> Iterator[Read]:
        from airflow_tfrecord.sources.parquet.reading import open_parquet

        with open_parquet(unit) as file:
            names = [name for name in file.schema_arrow.names if self.wants(name)]
            yield from self._rows(file, unit, names)

    def scan_metadata(self, unit: Unit, declared: Mapping[str, str]) -> tuple[Profile, int]:
        import pyarrow as pa

        from airflow_tfrecord.schema.inference.profile import Profile, profile_batch
        from airflow_tfrecord.schema.spelling import Spelling
        from airflow_tfrecord.sources.parquet.footer import stand_ins_for
        from airflow_tfrecord.sources.parquet.reading import open_parquet
        from airflow_tfrecord.sources.rows import Rows

        assert unit.stop is not None
        with open_parquet(unit) as file:
            # What is declared as something else has to be looked at.
            stand_ins = {
                name: values
                for name, values in stand_ins_for(file, unit).items()
                if name not in declared or (declared[name] == "text" and "float" not in str(values.type))
            }
            names = [name for name in file.schema_arrow.names if self.wants(name) and name not in stand_ins]
            profile = Profile()
            for rows in self._rows(file, unit, names) if names or self._index_of(file) else ():
                profile.add(profile_batch(rows.batch, unit.path, declared))
        # Columns that were read are there only to keep a folder of the same name from standing for them.
        stand_ins |= {name: pa.nulls(3) for name in profile.fields or ()}
        batch = self.finish(Rows.of_columns(stand_ins, Spelling(), range(3)), unit).batch
        fields = profile_batch(batch, unit.path, declared).fields or {}
        return Profile(fields=fields | (profile.fields or {})), unit.stop - unit.start

    def _index_of(self, file: Any) -> tuple[str, range] | None:
        """Return the range that pandas had as its index, if it is that of this file's rows."""
        from airflow_tfrecord.schema.extensions import range_index

        index = range_index(file.schema_arrow)
        return index if index and self.wants(index[0]) and len(index[1]) == file.metadata.num_rows else None

    def _rows(self, file: Any, unit: Unit, names: list[str]) -> Iterator[Rows]:
        from airflow_tfrecord.schema.extensions import interpreted, marked_periods, with_index
        from airflow_tfrecord.sources.parquet.reading import read_rows
        from airflow_tfrecord.sources.rows import Rows

        index = self._index_of(file) if unit.detail else None
        periods = marked_periods(file.schema_arrow) if unit.detail else {}
        for rows in read_rows(file, unit, names):
            batch, first = rows.batch, unit.start + int(rows.numbers[0])
            for name in periods.keys() & set(names):
                batch = batch.set_column(batch.schema.get_field_index(name), periods[name], batch[name])
            if index:
                batch = with_index(batch, index[0], index[1][first : first + len(rows)])
            yield Rows(interpreted(batch) if unit.detail else batch, rows.numbers)
