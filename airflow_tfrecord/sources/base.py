"""What every source offers: a list of units of input, and the rows of each."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

import msgspec

from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.arguments import as_names
from airflow_tfrecord.spec.templates import Templated
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.schema.inference.profile import Profile
    from airflow_tfrecord.sources.rows import Read


T = TypeVar("T")
# The steps build on the sources, so their class cannot be named here.
Step = Any
# For each column whose values have no columnar form, the function that turns one into plain data.
Encoders = Mapping[str, Callable[[Any], Any]]
# Tells whether anything needs a column.
Needed = Callable[[str], bool]


def is_built_in(given: object) -> bool:
    """Tell whether a source or a step is of a class of this package, and not of one of the user's."""
    return type(given).__module__.startswith(("airflow_tfrecord.sources.", "airflow_tfrecord.steps."))


class Output(msgspec.Struct, frozen=True):
    """Where a build publishes the dataset ``name``."""

    data_dir: Location
    name: str
    version_dir: Location


class ListingContext(msgspec.Struct, frozen=True):
    """
    What a source is listed for.

    :param output: The build's own versions, which are no input.
    :param splits: The splits that it feeds, of a dataset with this ``config``.
    :param is_only: Whether it is the build's only source.
    :param declared: The features whose types the user has declared, whatever the input says of them.
    :param accepted: The doubts that are not to stop the build.
    :param shared: What the sources of one build have in common, such as a builder that runs once for all.
    :param memos: The cache's, if there is one.
    """

    output: Output | None = None
    splits: tuple[str, ...] = ()
    config: str | None = None
    is_only: bool = True
    declared: tuple[str, ...] = ()
    accepted: tuple[str, ...] = ()
    shared: dict[Any, Any] = {}
    memos: Callable[[object, Any, Callable[[], Any]], Any] | None = None

    def recall(self, about: object, kind: type[T], find: Callable[[], T]) -> T:
        """Find something out, unless an earlier build has. It must follow from what it is ``about`` alone."""
        return cast(T, self.memos(about, kind, find)) if self.memos else find()


class Listing(msgspec.Struct, frozen=True):
    """
    The units of a source, in input order, and notes on what was passed over.

    :param reader: Reads the units, if the source itself does not.
    :param features: The features that the input itself declares. The ``encoded`` ones come in stored form.
    :param private: The columns that it marks as private.
    :param empty: The files that were found, but that have no rows and so no unit.
    :param snapshot: Which state of its input was pinned, for the manifest.
    :param dataset_info: What a builder says of its data, as the fields of ``dataset_info.json``.
    :param parts: Each source that it consists of, with its listing.
    :param tables: Likewise for each source that it is a query over, by name.
    """

    units: list[Unit]
    notes: list[str] = []
    reader: Reader | None = None
    features: dict[str, Any] = {}
    encoded: list[str] = []
    private: list[str] = []
    empty: list[str] = []
    snapshot: dict[str, Any] = {}
    dataset_info: dict[str, Any] = {}
    parts: list[tuple[Source, Listing]] = []
    tables: dict[str, tuple[Source, Listing]] = {}


class Reader(ABC):
    """Reads units."""

    # Whether a second reading is cheap and gives the same rows. If not, the first one is kept.
    rereadable: ClassVar[bool] = False
    # Whether a later stage could parse a range of a file again, so that one pass may do without the spool.
    _may_skip_spool: ClassVar[bool] = False
    # Whether it yields Python objects, which it then passes through the encoders itself.
    yields_objects: ClassVar[bool] = False
    # Whether it has what cannot go to a worker, such as a password or an open connection.
    _stays_in_task: ClassVar[bool] = False
    # No setting, but what a copy is ``_changing``.
    _change: ClassVar[Any] = None

    @abstractmethod
    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        """Yield a unit's rows in batches, the rows that could not be read, and any notes for the user."""

    def scan_cost(self, unit: Unit) -> int:
        """Estimate the work of scanning a unit's metadata, in bytes. That reads a fraction of its data."""
        return (unit.size or 0) // 16

    def scan_metadata(self, unit: Unit, declared: Mapping[str, str]) -> tuple[Profile, int]:
        """Return the profile of a rereadable unit and its number of rows, reading as little as will do."""
        raise NotImplementedError

    def _divided(self, unit: Unit) -> list[Unit]:
        """Return the units that one consists of, if the listing has left it to find those."""
        return [unit]

    def _describe(self) -> dict[str, Any] | None:
        """Return as plain data all that it goes by, unless the spec has that."""
        return None

    def _numbered_rows(self, unit: Unit) -> int:
        """Say how many rows of a unit have a number, if that may be more than it yields."""
        return 0

    def _for_workers(self) -> Self:
        """Return it without what only the listing needs, and what would make a job's graph grow."""
        return self

    def _changing(self, change: Callable[[Any], Any]) -> Self:
        """Return a reader that changes each row while that is a dict, if it ever is."""
        changing = copy.copy(self)
        object.__setattr__(changing, "_change", change)
        return changing

    def _narrowed(self, needed: Needed) -> Self:
        """Return a reader that may leave out the columns that are not needed."""
        return self


@dataclass(frozen=True, kw_only=True, repr=False)
class Source(Templated, Reader):
    """
    A kind of input, and the settings for reading it.

    :param steps: What to do to its rows, from ``airflow_tfrecord.steps``.
    """

    steps: Sequence[Step] = ()

    default_features: ClassVar[Mapping[str, str]] = {}
    # Whether a build can get its rows again, once the staging area is cleared.
    _is_repeatable: ClassVar[bool] = True
    # Whether the first rows of a file show all of its columns, and can be read without running users' code.
    _has_header: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.steps, list | tuple) or not all(hasattr(s, "bind") for s in self.steps):
            raise InvalidSpecError(
                f'steps must be a list of steps, such as [steps.Where("x > 0")], not {self.steps!r}.'
            )

    @property
    def _key_columns(self) -> tuple[str, ...]:
        return as_names(getattr(self, "key", None))

    @property
    def user_function(self) -> Callable[..., Any] | None:
        """The user's own code that gives its rows."""
        return getattr(self, "function", None)

    @property
    def _functions(self) -> list[Callable[..., Any]]:
        """All of the user's own code that reading it runs."""
        own = filter(None, [self.user_function, getattr(self, "map_batches", None)])
        within = [*self._sources, *filter(None, (step.lookup for step in self.steps))]
        inner = (function for source in within for function in source._functions)
        return [*inner, *own, *(function for step in self.steps for function in step.functions)]

    def _local_sizes(self) -> Iterator[int]:
        """Yield the sizes of its files on disk, as far as a glance shows them. Any may be passed over."""
        return (size for source in self._sources for size in source._local_sizes())

    @property
    def _sources(self) -> list[Source]:
        """Those that its rows are made of."""
        return []

    @abstractmethod
    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        """Pin the input, and divide it into units."""

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        raise NotImplementedError("Its listing says what reads it.")

    @property
    def _cause_of_duplicates(self) -> str:
        """What to add to the error for a repeated key."""
        return ""

    def _notes_on(self, listing: Listing, with_rows: Collection[str]) -> list[str]:
        """Say what the user should know of the scanned units, of which those of some names have rows."""
        return []

    def _images_among(self, columns: Sequence[str]) -> list[str]:
        """Say which columns are images, if only their names show that."""
        return []

    def _templated(self) -> tuple[str, ...]:
        return (*self.templated_fields, *["steps"] * bool(self.steps))


def list_together(sources: Iterable[Source], context: ListingContext) -> list[tuple[Source, Listing]]:
    """List the sources within one. That is absent only if all of them are, and otherwise incomplete."""
    listed, absent = [], []
    for source in sources:
        try:
            listed.append((source, source.listing(context)))
        except MissingInputError as error:
            if not error.is_absent:
                raise
            absent.append(error)
    if absent:
        raise MissingInputError(str(absent[0]), is_absent=not listed)
    return listed
