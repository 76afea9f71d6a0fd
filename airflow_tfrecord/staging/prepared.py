"""What prepare settles for all later stages, and how a stage stores a document for the next."""

import os
import socket
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from airflow_tfrecord.catalog.manifest import SchemaRecord
from airflow_tfrecord.catalog.versions import is_complete
from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.splitting.rule import Rule
from airflow_tfrecord.staging.bad_records import SetAside
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.settings import Settings
from airflow_tfrecord.storage.checked import Stored, read_sealed, seal
from airflow_tfrecord.storage.fingerprint import release
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.graph import Graph

if TYPE_CHECKING:
    from airflow_tfrecord.splitting.assignment import Assigner

T = TypeVar("T")


class PinnedSource(msgspec.Struct, frozen=True):
    """
    A source as prepare found it: its ``files``, unit by unit, and the ``units`` that encode reads.

    :param reader: Describes what reads units that are not in the spool.
    :param has_keys: Whether its rows have keys of their own, and not only their places.
    :param class_names: The labels whose ids are not those that are stored, with their names.
    :param is_divided: Whether each of its units says which split its rows are in.
    :param is_regrouped: Whether a step has made its rows out of others, which had the keys.
    :param cause_of_duplicates: What to add to the error for a repeated key.
    :param tables: The other sources that were read to make its rows. Only their files count here.
    """

    splits: list[str]
    description: dict[str, Any]
    key: list[str]
    files: list[Unit]
    units: list[Unit]
    reader: dict[str, Any] | None = None
    has_keys: bool = True
    class_names: dict[str, tuple[str, ...]] = {}
    is_divided: bool = False
    is_regrouped: bool = False
    cause_of_duplicates: str = ""
    tables: "list[PinnedSource]" = []

    @property
    def with_tables(self) -> "list[PinnedSource]":
        return [self, *self.tables]


class Prepared(msgspec.Struct, frozen=True):
    """
    All that prepare settled.

    :param feature_files: ``features.json`` and the files that go with it.
    :param unstored: The columns that a step has dropped, but that identify or divide the rows.
    :param rule: What divides the one source, if not its keys alone.
    :param division: Names what prepare has staged for that rule, if it needs anything.
    :param dataset_info: More fields of ``dataset_info.json``, such as a builder's citation.
    :param request: Names the settings and the input, if nothing else can change the result.
    :param schema: What its manifest notes for later versions. An export has none.
    :param settled_classes: For each label that is not pinned, how many of its classes were published before.
        A fresh start has none of this, as it claims no ids.
    :param follows_previous: Whether its schema comes from the version before, and not from one that is named.
    :param stands_in_for_transform: Whether it fits a transform only for want of one in the version before.
    :param dropped: Names the folder of the list of rows that steps have dropped, with that file.
    :param release: The code that settled all this.
    """

    settings: Settings
    layout: Group
    feature_files: dict[str, bytes]
    sources: list[PinnedSource]
    set_aside: list[SetAside]
    notes: list[str]
    transform: Graph | None = None
    analyzed: list[str] = []
    checks: Checks = msgspec.field(default_factory=Checks)
    unstored: Group = msgspec.field(default_factory=lambda: Group({}))
    rule: Rule | None = None
    division: str | None = None
    dataset_info: dict[str, Any] = {}
    request: str | None = None
    schema: SchemaRecord | None = None
    settled_classes: dict[str, int] | None = None
    follows_previous: bool = False
    stands_in_for_transform: bool = False
    dropped: tuple[str, Stored] | None = None
    release: str = ""

    @property
    def undivided(self) -> list[PinnedSource]:
        """The sources with rows that are yet to find their split."""
        return [source for source in self.sources if source.units and not source.is_divided]

    @property
    def originals(self) -> "Prepared":
        """It with only the sources whose rows have the keys and the columns of the input."""
        return msgspec.structs.replace(self, sources=[s for s in self.sources if not s.is_regrouped])

    @property
    def assigner(self) -> "Assigner | None":
        # Plan and finalize read this document too, and need no Arrow.
        from airflow_tfrecord.splitting.assignment import Assigner
        from airflow_tfrecord.splitting.values import leaf_for

        if (self.rule is None and not self.settings.ratios) or not self.undivided:
            return None
        as_time = self.rule is not None and self.rule.is_by_time
        names = self.rule.columns if self.rule else ()
        columns = {name: leaf_for(name, self.columns, "split_by", as_time=as_time) for name in names}
        content = self.layout if self.is_divided_by_content else Group({})
        return Assigner(self.splits, self.settings.ratios, self.rule, columns, content)

    @property
    def is_divided_by_content(self) -> bool:
        """Whether a row's split may come from its values, for want of a key."""
        draws_by_row = bool(self.settings.ratios) and (self.rule is None or self.rule.needs_strata)
        return draws_by_row and not all(source.has_keys for source in self.undivided)

    @property
    def may_miss_ratios(self) -> bool:
        """Whether equal rows, and nothing else, may have pulled the splits away from their ratios."""
        return self.is_divided_by_content and not any(source.is_divided for source in self.sources)

    @property
    def columns(self) -> Group:
        """All that can be read."""
        return Group(self.unstored.fields | self.layout.fields)

    @property
    def read_layout(self) -> Group:
        """The columns of the ``layout`` that are stored, or that a transform reads."""
        return (
            Group({n: self.layout.fields[n] for n in self.transform.inputs.fields if n in self.layout.fields})
            if self.transform
            else self.layout
        )

    @property
    def stored_inputs(self) -> Group:
        """The columns of the ``layout`` that are stored, or that what is stored is made from."""
        if column := self.settings.record_format.payload_column:
            return Group({column: self.layout.fields[column]})
        return self.transform.columns_for(self.transform.outputs.values()) if self.transform else self.layout

    @property
    def output_layout(self) -> Group:
        """The columns after any transform."""
        return self.transform.layout() if self.transform else self.layout

    @property
    def stored_layout(self) -> Group:
        """An export leaves a missing value out, as its readers expect."""
        from airflow_tfrecord.schema.gaps import layout_with_nan

        return self.output_layout if self.settings.export else layout_with_nan(self.output_layout)

    @property
    def splits(self) -> list[str]:
        return sorted({split for source in self.sources for split in source.splits})


def save(location: Location, document: object) -> None:
    """Store a document for a later stage."""
    location.write([seal(document)])


def load(build: Build, location: Location, kind: type[T], stage: str) -> T:
    """Load what an earlier ``stage`` stored."""
    document = read_sealed(location, kind)
    if document is not None:
        return document
    if stage != "prepare":
        load_prepared(build)
        raise StagingError(f"The staged file {location} is gone or damaged.", stage)
    if (
        build.staging.is_local
        and not os.path.exists(build.staging.url)
        and not is_complete(build.version_dir)
    ):
        raise StagingError(
            f"This machine, {socket.gethostname()}, has no {build.staging}, where an earlier task has left "
            "its work. If tasks run on several machines, data_dir is not shared between them: put it in a "
            "bucket, or mount it at the same path on each. If not, the staged work is gone or damaged."
        )
    raise StagingError(
        f"The staged work in {build.files.folder} is gone or damaged. Publishing deletes it, "
        "and there is none if the version was there already when prepare ran."
    )


def load_prepared(build: Build) -> Prepared:
    """Load what prepare settled, unless other code did, whose rules may differ."""
    prepared = load(build, build.files.prepared, Prepared, "prepare")
    if prepared.release != release():
        raise StagingError(
            f"This task has airflow-tfrecord {release()}, and the build was prepared by another release. "
            "Every machine needs the same one."
        )
    return prepared
