"""A summary of all the values in a column. The profiles of the parts of a dataset add up to the whole's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records.dictionary import is_its_own_dictionary
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.inference.cells import OTHERS, are_plainly_text, count_looks
from airflow_tfrecord.schema.inference.evidence import TYPES, Evidence, evidence_in
from airflow_tfrecord.schema.inference.thinning import thinned_integers
from airflow_tfrecord.schema.integer_cells import were_cells
from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.layout import FLOATS, is_within, nested
from airflow_tfrecord.schema.media.depth import any_deep_image
from airflow_tfrecord.schema.numbers import currencies_in
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.spec.limits import MAX_CLASSES, MAX_COLUMNS, MAX_DEPTH

VARYING = -1
_NUMBERS = ("int64", *FLOATS)
# Cells that are this long on average are text, and would be costly to look at again.
_LONG_CELL = 1 << 10
# With no other sign than these, every cell is a number.
_PLAIN_NUMBERS = set(Evidence) - {
    Evidence.CELL_TEXT,
    Evidence.CELL_DATE,
    Evidence.CELL_BOOL,
    Evidence.NULL_WORD,
}


class Profile(msgspec.Struct, omit_defaults=True):
    """
    What was seen in a column.

    :param evidence: For scalars, each sign with a value that has it and that value's file.
    :param fields: For structs, the profile of each field.
    :param item: For lists, the profile of their items. ``length`` is their fixed length, or ``VARYING``.
    :param single: For Example features that never had two values here, the profile of their values.
    :param distinct: For labels, every value. Those of a split that has nothing but -1 are ``unlabelled``.
    :param blank_words: The values among those that are words for a missing one, such as ``NA``.
    :param looks: For cells of text, how many look like numbers, dates and so on.
    :param currencies: The signs of those that are amounts.
    :param proven: The types, ``lists`` and ``structs`` among them, of which there was a value. A file whose
        column is all missing has to give it some type, and pandas gives it doubles.
    """

    missing: bool = False
    evidence: dict[Evidence, str] = {}
    fields: dict[str, Profile] | None = None
    item: Profile | None = None
    length: int | None = None
    single: Profile | None = None
    distinct: set[str] = set()
    unlabelled: set[str] = set()
    blank_words: set[str] = set()
    looks: dict[str, int] = {}
    currencies: set[str] = set()
    proven: set[str] = set()

    def add(self, other: Profile) -> Profile:
        """Take in what another part of the same column showed, and return this profile."""
        self.missing |= other.missing
        self.evidence = other.evidence | self.evidence
        self.distinct |= other.distinct
        self.unlabelled |= other.unlabelled
        self.blank_words |= other.blank_words
        self.currencies |= other.currencies
        self.proven |= other.proven
        for look, count in other.looks.items():
            self.looks[look] = self.looks.get(look, 0) + count
        if other.fields is not None:
            self._add_fields(other.fields)
        if other.item is not None:
            self.item = (self.item or Profile()).add(other.item)
            self.length = other.length if self.length in (None, other.length) else VARYING
        if other.single is not None:
            self.single = (self.single or Profile()).add(other.single)
        if len(self.distinct) > MAX_CLASSES:
            raise BadInputError(f"A label has more than {MAX_CLASSES:,} classes. Declare it as text.")
        return self

    @property
    def has_one_type(self) -> bool:
        """Whether it is a column of scalars that has the same type whichever of its rows are kept."""
        signs = self.evidence.keys() - {Evidence.NEGATIVE}
        signs -= {Evidence.PAST_FLOAT32, Evidence.PAST_FLOAT64} if Evidence.INT64 in signs else set()
        is_scalar = self.fields is None and self.item is None and self.single is None
        return is_scalar and not self.missing and len(signs) == 1 and signs <= set(TYPES)

    def paths(self, path: str = "") -> Iterator[str]:
        """Name every column and field within it."""
        for name, field in (self.fields or {}).items():
            yield nested(path, name)
            yield from field.paths(nested(path, name))
        if self.item is not None:
            yield from self.item.paths(path)

    def at(self, wanted: str, path: str = "") -> Iterator[Profile]:
        """Yield the profile of a column or a field, and those of the items in its lists."""
        if path == wanted:
            yield self
        for part in filter(None, (self.item, self.single)):
            yield from part.at(wanted, path)
        for name, field in (self.fields or {}).items():
            if is_within(wanted, [nested(path, name)]):
                yield from field.at(wanted, nested(path, name))

    def without_blanks(self) -> Profile:
        """Leave out the types that only missing values have, if any value has a type."""
        blanks = {sign for sign in self.evidence if sign in (*TYPES, Evidence.UNSUPPORTED)} - self.proven
        if not self.proven:
            return self
        has_scalars = not self.proven <= {"lists", "structs"}
        return msgspec.structs.replace(
            self,
            missing=self.missing or bool(blanks),
            evidence={
                sign: seen for sign, seen in self.evidence.items() if has_scalars and sign not in blanks
            },
            item=self.item if "lists" in self.proven else None,
            fields=self.fields if "structs" in self.proven else None,
        )

    def _add_fields(self, others: dict[str, Profile]) -> None:
        is_first = self.fields is None
        fields = self.fields = self.fields or {}
        for name in fields.keys() - others.keys():
            fields[name].missing = True
        for name, other in others.items():
            fields.setdefault(name, Profile(missing=not is_first)).add(other)
        check_width(len(fields))


def total_profile(parts: Iterable[Profile]) -> Profile:
    """Add up profiles, and leave them as they are."""
    return reduce(Profile.add, parts, Profile())


def check_width(columns: int) -> None:
    """Refuse more columns than the limit."""
    if columns > MAX_COLUMNS:
        raise BadInputError(
            f"The input has more than the limit of {MAX_COLUMNS:,} columns or fields. "
            "Choose some with columns, or store many numbers as one list."
        )


def profile_batch(batch: pa.RecordBatch, file: str, declared: Mapping[str, str]) -> Profile:
    """Look at every value of a batch. ``declared`` has the type of each column or field that has one."""
    check_width(batch.num_columns)
    if batch.num_rows == 0:
        return Profile()

    def profile(field: pa.Field, column: pa.Array) -> Profile:
        profiler = _Profiler(file, field, declared)
        if not were_cells(field):
            return profiler.profile(column, field.name, None, 0)
        found = profiler.profile(thinned_integers(column.drop_null()), field.name, None, 0)
        found.missing, found.looks = column.null_count > 0, {"numbers": len(column) - column.null_count}
        return found

    return Profile(
        fields=dict(zip(batch.schema.names, map(profile, batch.schema, batch.columns), strict=True))
    )


class _Profiler:
    def __init__(self, file: str, field: pa.Field, declared: Mapping[str, str]) -> None:
        self._file = file
        self._column = field.name
        self._spelling = Spelling.of(field)
        self._declared = declared

    def profile(self, array: pa.Array, path: str, declared: str | None, depth: int) -> Profile:
        declared = self._declared.get(path, declared)
        if depth > MAX_DEPTH:
            raise BadInputError(
                f'{self._file}: column "{self._column}" is nested more than the limit of {MAX_DEPTH} deep.'
            )
        repeats = None
        if pa.types.is_dictionary(array.type) and is_its_own_dictionary(array):
            array = array.dictionary
        elif pa.types.is_dictionary(array.type):
            used, repeats = pc.value_counts(array.indices).flatten()
            array = array.dictionary.take(used)
        array = arrays.nan_as_null(arrays.plain(array))
        found = Profile(missing=array.null_count > 0)
        if arrays.is_mixed(array.type):
            for part in array.flatten():
                found.add(self.profile(part.drop_null(), path, declared, depth))
        elif pa.types.is_struct(array.type):
            found.fields = {
                name: self.profile(f, nested(path, name), declared, depth + 1)
                for name, f in arrays.fields_of(array).items()
            }
            found.proven = {"structs"} if array.null_count < len(array) else set()
        elif arrays.is_list(array.type):
            items, lengths = (
                self.profile(array.flatten(), path, declared, depth + 1),
                arrays.list_lengths(array),
            )
            if self._spelling.origin == "example" and lengths.max(initial=0) <= 1:
                return Profile(missing=not lengths.all(), single=items)
            found.item, found.length = items, getattr(array.type, "list_size", VARYING)
            found.proven = {"lists"} if array.null_count < len(array) else set()
        elif not pa.types.is_null(array.type):
            self._add_scalars(found, array.drop_null(), declared)
            if arrays.is_text(array.type) and (self._spelling.origin == "cells" or declared in _NUMBERS):
                self._add_cells(found, array, repeats, declared)
        return found

    def _add_scalars(self, found: Profile, values: pa.Array, declared: str | None) -> None:
        is_read = declared not in (None, "text", "bytes", "image", "label")
        for sign, value in evidence_in(values, self._spelling, declared=is_read).items():
            found.evidence[sign] = f"{show(value, self._column)} in {self._file}"
        if arrays.has_values(values):
            found.proven = set(found.evidence)
        if arrays.is_bytes(values.type) and any_deep_image(values):
            found.evidence[Evidence.DEEP_IMAGE] = self._file
        if declared == "label":
            try:
                names = pc.utf8_trim_whitespace(pc.unique(values).cast(pa.string()))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                raise BadInputError(
                    f'{self._file}: column "{self._column}" holds {values.type}, which cannot name a class.'
                ) from None
            found.distinct = set(names.to_pylist()) - {""}
            if self._spelling.origin == "cells":
                found.blank_words = set(names.filter(self._spelling.words(names).is_null()).to_pylist())

    def _add_cells(
        self, found: Profile, cells: pa.Array, repeats: pa.Array | None, declared: str | None
    ) -> None:
        if declared not in (None, *_NUMBERS) or cells.nbytes > _LONG_CELL * len(cells):
            found.looks = {OTHERS: len(cells)}
            return
        is_text = are_plainly_text(cells)
        found.currencies = currencies_in(cells.filter(~is_text) if is_text.any() else cells)
        if declared:
            return
        if found.evidence.keys() <= _PLAIN_NUMBERS:
            count = (
                len(cells) - cells.null_count
                if repeats is None
                else pc.sum(repeats.filter(cells.is_valid())).as_py()
            )
            found.looks = {"numbers": count or 0}
            return
        found.looks, odd = count_looks(cells, is_text, repeats, self._spelling)
        if odd is not None:
            found.evidence[Evidence.ODD_CELL] = f"{show(odd, self._column)} in {self._file}"
