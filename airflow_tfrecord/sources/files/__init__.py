"""What the sources that read files have in common."""

from __future__ import annotations

import copy
import math
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar
from urllib.parse import unquote

from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError, InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.base import (
    Encoders,
    Listing,
    ListingContext,
    Needed,
    Output,
    Source,
    is_built_in,
)
from airflow_tfrecord.sources.files.window import Window
from airflow_tfrecord.sources.sizes import UNIT_BYTES
from airflow_tfrecord.sources.units import Found, InputFile, Unit
from airflow_tfrecord.spec.arguments import COLUMNS, FLAG, NAMES, PATH, TEXT, require
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read, Rows

T = TypeVar("T")

COMPRESSED = r"(\.(gz|gzip|zst|zstd|bz2|xz|lzma|lz4|zip))?$"
# Finding where to divide a file means reading it, which is wasted when there are files enough for all.
_ENOUGH_UNITS = 64


@dataclass(frozen=True, repr=False)
class FileSource(Source):
    """A file, a folder, a glob, or a list of those."""

    path: str | os.PathLike[str] | Window | Sequence[str | os.PathLike[str]]
    _: KW_ONLY
    conn_id: str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("path", "conn_id")
    # What the files of this format are usually called.
    file_pattern: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        # The output of a mapped task is a sequence, but no list.
        if isinstance(self.path, Sequence) and not isinstance(self.path, str | bytes):
            object.__setattr__(self, "path", list(self.path))
        if not isinstance(self.path, Window) and not all(PATH.fits(path) and path for path in self._paths):
            raise InvalidSpecError(
                f"A source's path must be a file, a folder, a glob or a list of those, not {self.path!r}."
            )
        require(self, conn_id=TEXT)

    @classmethod
    def is_named_like(cls, name: str) -> bool:
        return bool(re.search(cls.file_pattern, name.rpartition("/")[2], re.IGNORECASE))

    @property
    def _paths(self) -> list[Any]:
        return self.path if isinstance(self.path, list) else [self.path]

    def _local_sizes(self) -> Iterator[int]:
        for path in (path for path in self._paths if isinstance(path, str | os.PathLike)):
            within = (Path(folder, name) for folder, _, names in os.walk(Path(path)) for name in names)
            yield from (file.stat().st_size for file in chain([Path(path)], within) if file.is_file())

    def _for_workers(self) -> Self:
        # A unit says where its files are. Only a subclass of the user's might look at the path.
        if not isinstance(self.path, list) or not is_built_in(self):
            return self
        pathless = copy.copy(self)
        object.__setattr__(pathless, "path", os.curdir)
        return pathless

    def find(self, hidden: Callable[[str], bool], output: Output | None) -> Found:
        """Return the root, the files, and notes on those that are passed over."""
        from airflow_tfrecord.sources.files.finding import under_one_root

        found = self.find_each(hidden, output)
        return under_one_root(found) if isinstance(self.path, list) else found[0]

    def find_each(self, hidden: Callable[[str], bool], output: Output | None) -> list[Found]:
        if not self._paths:
            raise MissingInputError("The list of input paths is empty.", is_absent=True)
        found, absent = [], []
        for path in self._paths:
            try:
                found.append(self.find_at(path, hidden, output))
            except MissingInputError as error:
                if not error.is_absent:
                    raise
                absent.append(error)
        if absent:
            raise MissingInputError(str(absent[0]), is_absent=not found)
        return found

    def find_at(self, path: Any, hidden: Callable[[str], bool], output: Output | None) -> Found:
        from airflow_tfrecord.sources.files import completeness, finding, published, strays

        if isinstance(path, Window):
            root, found, notes = path.find(self.conn_id, finding.is_litter)
            is_folder = not path._is_glob
        else:
            place, notes = Location.parse(path, self.conn_id), list[str]()
            root, found = finding.find_files(place, hidden, in_folder=finding.is_litter)
            is_folder = root.url == place.url
        found = published.without_output(root, found, output)
        # Whoever writes a glob has chosen the files.
        listed = [f for f in found if not is_folder or not any(map(hidden, f.name.split("/")))]
        listed = [file for file in listed if not strays.is_bookkeeping(file.name)] or listed * (not is_folder)
        data = [file for file in listed if not finding.is_sidecar(file.name)] or listed
        files = [file for file in data if self.is_named_like(file.name)] or data
        if not isinstance(path, Window) and (is_folder or not place.stat()):
            names = [file.name for file in found] if is_folder else completeness.writers_traces(root, files)
            if sign := completeness.unfinished(root, names, files):
                raise MissingInputError(f"{sign}, so the input is not all there yet.")
        finding.check_readable(root, files)
        if is_folder and not isinstance(path, Window):
            published.check_one_split(root, found, files, type(self).__name__)
        others = sorted(set(found) - set(files), key=lambda file: file.name)
        others = [f for f in others if not strays.is_bookkeeping(f.name) and not finding.is_sidecar(f.name)]
        finding.check_no_broken_link(
            root, [file for file in others if "." not in file.name.rpartition("/")[2]]
        )
        lost = {*strays.could_be_data(root, others, files[0], self._fits)}
        lost |= {
            file for file in others if file.size and self.is_named_like(strays.without_other_codec(file.name))
        }
        if lost and is_folder:
            raise strays.passed_over(root, [file for file in others if file in lost], files)
        if passed := [file.name for file in others if file not in lost]:
            notes.append(
                f"Passed over {len(passed):,} files that are no input for {type(self).__name__}: "
                f"{finding.some_names(passed, most=5)}."
            )
        chosen = lost.union(files)
        return Found(root, [file for file in found if file in chosen], notes)

    def _fits(self, start: bytes, model: bytes) -> bool:
        """Tell whether a file that starts so could be data like one that starts as the ``model``."""
        from airflow_tfrecord.records.signatures import described

        return described(start) is not None and described(start) == described(model)


@dataclass(frozen=True, kw_only=True, repr=False)
class ShardSource(FileSource):
    """
    Files that each hold many rows.

    :param allow_missing_shards: Read shards named like ``00000-of-00004`` even if they are not one whole set.
    """

    allow_missing_shards: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, allow_missing_shards=FLAG)

    def find_at(self, path: Any, hidden: Callable[[str], bool], output: Output | None) -> Found:
        from airflow_tfrecord.sources.files import completeness, strays

        found = super().find_at(path, hidden, output)
        strays.check_archives(found.root, found.files)
        if not self.allow_missing_shards:
            completeness.check_shards(found.root, found.files)
        return found


@dataclass(frozen=True, kw_only=True, repr=False)
class TableSource(ShardSource):
    """
    Files of rows. Folders named ``name=value`` below the root become columns.

    :param path: A file, a folder, a glob or a list of those, on disk or in a bucket.
    :param key: The column or columns that identify a row. By default, its file's name and its number do.
    :param columns: The columns to read. The key is always read.
    :param map_batches: A function from Arrow record batch to record batch: a first ``Map``.
    :param steps: What to do to its rows, from ``airflow_tfrecord.steps``.
    :param conn_id: The Airflow Connection for ``path``. By default the environment's credentials.
    """

    key: str | Sequence[str] | None = None
    columns: Sequence[str] | None = None
    map_batches: Callable[[Any], Any] | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (*FileSource.templated_fields, "key", "columns")
    # No setting, but what a stage has narrowed a copy to.
    _needed: ClassVar[Any] = None
    # The share of a file that dividing it reads, if that is more than a footer. A worker then does it.
    _read_to_divide: ClassVar[float] = 0
    # Whether the listing reads one to divide a file.
    _has_footer: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.columns, Mapping):
            raise InvalidSpecError("columns must be a list of names. To rename columns, use steps.Select.")
        require(self, key=COLUMNS, columns=NAMES)
        if self.columns is not None and not self.columns:
            raise InvalidSpecError("columns is empty. Leave it out to read them all.")
        if self.map_batches is not None and not callable(self.map_batches):
            raise InvalidSpecError(f"map_batches must be a function, not {self.map_batches!r}.")

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.sources.files.finding import is_hidden
        from airflow_tfrecord.sources.files.opening import codec_of

        root, files, notes = self.find(is_hidden, context.output)
        self.check_files(root, files)
        large = large_from(sum(file.size for file in files))

        def divide(file: InputFile) -> list[Unit]:
            whole = Unit(file.name, file.size, root, (file,))
            if file.size > large and self._read_to_divide and not codec_of(file.name):
                return [replace(whole, dividing_cost=math.ceil(file.size * self._read_to_divide))]
            if self._is_left_whole(whole, len(files)):
                return [whole]
            find = partial(self.divide, whole, is_large := file.size > large)
            return (
                self._from_footer(context, [whole, is_large], list[Unit], find)
                if self._has_footer
                else find()
            )

        divided = root.each(divide, files)
        empty = [file.name for file, units in zip(files, divided, strict=True) if not units]
        return Listing([unit for units in divided for unit in units], notes, empty=empty)

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        from airflow_tfrecord.sources.rows import Rows

        for item in self.read_file(unit):
            yield self.finish(item, unit) if isinstance(item, Rows) else item

    def finish(self, rows: Rows, unit: Unit) -> Rows:
        """Add the columns that the file's folders name, and drop those that were not chosen."""
        import pyarrow as pa

        from airflow_tfrecord.schema.spelling import Spelling
        from airflow_tfrecord.sources.rows import Rows

        names = rows.batch.schema.names
        check_distinct(names, unit)
        folders = {}
        for folder in unit.name.split("/")[:-1]:
            name, is_partition, value = map(unquote, folder.partition("="))
            if is_partition and name and name not in names and self.wants(name):
                cell = None if value in ("", "__HIVE_DEFAULT_PARTITION__") else value
                folders[name] = pa.repeat(pa.scalar(cell, pa.string()), len(rows))
        if self._chooses_columns:
            rows = Rows(rows.batch.select([name for name in names if self.wants(name)]), rows.numbers)
        return rows.with_columns(folders, Spelling("cells", date_format=getattr(self, "date_format", None)))

    def wants(self, column: str) -> bool:
        is_chosen = self.columns is None or column in self.columns or column in self._key_columns
        return is_chosen and (self._needed is None or self._needed(column))

    @property
    def _chooses_columns(self) -> bool:
        return self.columns is not None or self._needed is not None

    def _narrowed(self, needed: Needed) -> Self:
        narrowed = copy.copy(self)
        object.__setattr__(narrowed, "_needed", needed)
        return narrowed

    def _divided(self, unit: Unit) -> list[Unit]:
        return self.divide(replace(unit, dividing_cost=0), is_large=True) if unit.dividing_cost else [unit]

    def _notes_on(self, listing: Listing, with_rows: Collection[str]) -> list[str]:
        if not isinstance(self.path, Window):
            return []
        names = [*listing.empty, *(unit.name for unit in listing.units)]
        return self.path._notes_on_empty_days({name: name in with_rows for name in names})

    def check_files(self, root: Location, files: list[InputFile]) -> None:
        """Refuse a set of files that cannot be right."""

    def _from_footer(self, context: ListingContext, about: object, kind: type[T], find: Callable[[], T]) -> T:
        """Find out what a file's footer says of the chosen columns, unless the cache knows."""
        # Nothing says what a subclass of the user's goes by.
        if not is_built_in(self):
            return find()
        chosen = [type(self).__name__, self.columns, self._key_columns, bool(self._functions)]
        return context.recall([chosen, about], kind, find)

    def _huggingface_features_of(
        self, context: ListingContext, schema_of: Callable[[Unit], Any], unit: Unit
    ) -> tuple[str, Any]:
        """Return a file's path, and the labels and images that its metadata declares."""
        from airflow_tfrecord.sources.files.huggingface import Features, features_in

        def find() -> Features:
            return features_in(schema_of(unit), self.wants, context.declared)

        return unit.path, self._from_footer(
            context, [unit.root, unit.files, context.declared], Features, find
        )

    def _is_left_whole(self, whole: Unit, among: int) -> bool:
        """Tell whether a file ``among`` so many is listed unopened, and ``_divided`` by the scan."""
        return False

    @abstractmethod
    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        """Divide a file into units."""

    @abstractmethod
    def read_file(self, unit: Unit) -> Iterator[Read]:
        """Yield the rows of a unit as its file has them."""


def large_from(total_size: int) -> int:
    """Return the size from which one of a source's files is worth dividing."""
    return max(UNIT_BYTES, total_size // _ENOUGH_UNITS)


def even_cuts(size: int) -> list[int]:
    """Say about where to divide a large file. An even number of parts lets the workers finish together."""
    parts = 2 * -(-size // (2 * UNIT_BYTES))
    return [size * part // parts for part in range(1, parts)]


def byte_ranges(whole: Unit, cuts: Sequence[int]) -> list[Unit]:
    """Divide a file at these offsets."""
    edges = sorted({0, *cuts, whole.files[0].size})
    return [replace(whole, start=start, stop=stop, size=stop - start) for start, stop in pairwise(edges)]


def check_distinct(names: Sequence[str], unit: Unit) -> None:
    """Refuse two columns of one name."""
    if len(set(names)) < len(names):
        twice = next(name for index, name in enumerate(names) if name in names[:index])
        raise BadInputError(f'{unit.path} has two columns named "{twice}". Rename one of them.')
