"""What running a plan has found in each of its inputs, and what of that the later stages get."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.pipeline.readers import describe_reader
from airflow_tfrecord.pipeline.row_keys import key_layout
from airflow_tfrecord.pipeline.scan import ScanResult
from airflow_tfrecord.schema.columns import Columns
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.schema.inference.infer import infer_layout, no_such_column
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import Declared, Group, describe, leaves
from airflow_tfrecord.sources.base import Listing, Source
from airflow_tfrecord.sources.rows import UNSTORED
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.prepared import PinnedSource, Prepared
from airflow_tfrecord.staging.settings import Settings

_PLURAL = re.compile(r"# (\w+?)(?:(?<=x)es|s)\b( that (?:repeat|hold))?")


@dataclass(frozen=True)
class ScannedSource:
    """
    A source, or one of the sources in a ``Concat``, after some ``steps``.

    :param input_names: The columns of its input, before any step.
    :param columns: What the columns mean that it has now.
    :param origin: If a step has regrouped its rows: what it was before, and how those rows were divided.
    :param tables: The inputs of each other source that was read to make its rows, with what that was used as.
    """

    source: Source
    listing: Listing
    description: dict[str, Any]
    input_names: list[str]
    found: ScanResult
    columns: Columns
    steps: list[dict[str, Any]] = field(default_factory=list)
    origin: "tuple[ScannedSource, Prepared] | None" = None
    tables: "Sequence[tuple[str, list[ScannedSource]]]" = ()

    @property
    def key(self) -> tuple[str, ...]:
        return () if self.origin else self.source._key_columns

    @property
    def has_keys(self) -> bool:
        """Whether its rows have keys of their own, and not only their places."""
        return bool(self.key) or ((self.listing.reader or self.source).yields_objects and not self.origin)

    def having_read(self, used_as: str, scans: "list[ScannedSource]") -> "ScannedSource":
        """Add a source that was read for it, and what the user should know of that."""
        found = self.found.beside([scan.found for scan in scans])
        notes = [*(note for scan in scans for note in scan.listing.notes), *found.notes]
        notes += [f"{used_as}: {note}" for note in count_notes(scans)]
        within = [(f"{used_as}, {inner}", own) for scan in scans for inner, own in scan.tables]
        return replace(
            self, found=replace(found, notes=notes), tables=[*self.tables, (used_as, scans), *within]
        )

    def class_names(self, paths: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Return the names for the ids in those of some columns that have any."""
        labels = {p: info for p in paths if (info := self.columns.get(p)) and info.class_names}
        for path in (path for path, info in labels.items() if info.is_recoded):
            raise BadInputError(
                f'A function may have changed the ids in "{path}", so they cannot be matched with other '
                "classes by name. Have it return the classes' names, and declare those."
            )
        return {path: info.class_names for path, info in labels.items()}

    def check_key(self, what: str = "The input") -> None:
        columns = [name.removesuffix(UNSTORED) for name in self.found.profile.fields or {}]
        for name in (name for name in self.key if self.found.units and name not in columns):
            raise no_such_column(name, [*columns, *self.found.unread], "key", what)

    def pinned(
        self, splits: Sequence[str], settings: Settings, layout: Group, inferred: Collection[str] = ()
    ) -> PinnedSource:
        """Say how to read it for a ``layout``, in which the classes of some labels were ``inferred``."""
        units = self.found.units
        # Nothing but their keys can give rows that come in any order a fixed one.
        key = list(self.key) if units and (settings.ordering.uses_keys or units[0].is_unordered) else []
        if key:
            is_order = settings.ordering.uses_keys and not settings.shuffle and not units[0].row_per_file
            _check_key(key, layout, is_order=is_order)
        by_name = self.class_names(self._labels_with_other_ids(layout, inferred))
        return PinnedSource(
            list(splits),
            self._described(),
            key,
            self._files,
            units,
            describe_reader(self.found.reader) if self.found.reader else None,
            self.has_keys,
            {path.removesuffix(UNSTORED): names for path, names in by_name.items()},
            is_divided=any(unit.numbering.split for unit in units),
            is_regrouped=self.origin is not None,
            cause_of_duplicates=self.source._cause_of_duplicates,
            tables=[
                PinnedSource(list(splits), scan._described(used_as=used_as), [], scan._files, [])
                for used_as, scans in self.tables
                for scan in scans
            ],
        )

    @property
    def _files(self) -> list[Unit]:
        firsts = (unit for unit in self.listing.units if not unit.start)
        return [Unit(u.name, root=u.root, files=u.files, row_per_file=u.row_per_file) for u in firsts]

    def _described(self, **more: str) -> dict[str, Any]:
        return self.description | more | ({"steps": self.steps} if self.steps else {})

    def _labels_with_other_ids(self, layout: Group, inferred: Collection[str]) -> Iterable[str]:
        stored = self.found.profile.fields or {}
        for path, leaf, _ in leaves(layout):
            own = path + UNSTORED if path + UNSTORED in stored else path
            if not (info := self.columns.get(own)) or not (names := info.class_names):
                continue
            # Ids that a function has made for wholly new classes are those of the new ones.
            is_new = info.is_recoded and set(names).isdisjoint(leaf.names)
            differs = leaf.numbers_are_names or (leaf.names and leaf.names[: len(names)] != names)
            if path in inferred or leaf.type == "text" or (differs and not is_new):
                yield own


def numbered_through(scans: Sequence[ScannedSource]) -> list[ScannedSource]:
    """Give the rows of several inputs one series of positions."""
    numbered, first = [], 0
    for scan in scans:
        units = [
            u.renumbered(position=u.numbering.position + first) if first else u for u in scan.found.units
        ]
        numbered.append(replace(scan, found=replace(scan.found, units=units)))
        first += scan.found.count
    return numbered


def count_notes(scans: Iterable[ScannedSource]) -> list[str]:
    """Say what was counted in some inputs."""
    counts = total_of(scan.found.counts for scan in scans)
    return [_counted(note, amount) for note, amount in counts.items() if "#" in note]


def _counted(note: str, amount: int) -> str:
    """Put a number into a note that is written in the plural."""
    if amount == 1:
        note = _PLURAL.sub(lambda found: f"# {found[1]}{found[2] + 's' if found[2] else ''}", note, count=1)
    return note.replace("#", f"{amount:,}", 1)


def take_unstored(profile: Profile, scans: Sequence[ScannedSource], accepted: Collection[str]) -> Group:
    """Take out of a profile the columns that only identify or divide the rows, and return their layout."""
    columns = profile.fields or {}
    names = {name.removesuffix(UNSTORED): name for name in columns if name.endswith(UNSTORED)}
    own = Profile(fields={name: columns.pop(marked) for name, marked in names.items()})
    return layout_with_classes(own, scans, accepted, {}, UNSTORED)


def layout_with_classes(
    profile: Profile,
    scans: Sequence[ScannedSource],
    accepted: Collection[str],
    types: Mapping[str, str],
    mark: str = "",
) -> Group:
    """Infer a layout that is not stored, in which a label is known by the names of its classes."""
    columns = profile.fields or {}
    declared: dict[str, Declared] = {n: t for n, t in types.items() if n in columns and t != "label"}
    for name in columns.keys() - {name for scan in scans for name in scan.key}:
        infos = [scan.columns.get(name + mark) for scan in scans if scan.found.units]
        if any(info and info.class_names for info in infos):
            first, *others = {info.classes if info else None for info in infos}
            declared[name] = "text" if others or first is None else first
    return infer_layout(profile, declared, {}, accepted, is_stored=False)[0]


def _check_key(key: list[str], layout: Group, *, is_order: bool) -> None:
    for name in key:
        leaf = key_layout(layout.fields[name])
        if leaf is None:
            raise InvalidSpecError(
                f'The key "{name}" is {describe(layout.fields[name])}. '
                "A key must be an integer, text, bytes or a time."
            )
        if is_order and (key[1:] or leaf.type in ("text", "bytes")):
            found = "the key has several columns" if key[1:] else f'"{name}" is {leaf.type}'
            raise InvalidSpecError(
                f"With shuffling off, examples are stored by ascending integer key, but {found}. "
                "Leave the key out to keep the input's order."
            )
