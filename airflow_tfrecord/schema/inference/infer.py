"""Settle one layout for a dataset, from the profile of all its data and what the user declared."""

import difflib
import json
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.schema.earlier import EarlierSchema
from airflow_tfrecord.schema.gaps import some_of
from airflow_tfrecord.schema.inference.cells import OTHERS, usual_look
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.keeping import (
    KeptType,
    are_structs_alike,
    as_optional_as,
    has_values,
    kept_type,
    may_keep,
    types_of,
)
from airflow_tfrecord.schema.inference.labels import extend_label, infer_label, label_notes
from airflow_tfrecord.schema.inference.profile import VARYING, Profile, check_width
from airflow_tfrecord.schema.inference.scalar_types import (
    DECIMAL_MARKS,
    decimal_mark,
    is_day_first,
    scalar_type,
)
from airflow_tfrecord.schema.invalid import quote
from airflow_tfrecord.schema.layout import (
    FLOATS,
    Classes,
    Declared,
    Group,
    Leaf,
    Node,
    Repeated,
    leaves,
    nested,
    with_leaves,
)
from airflow_tfrecord.spec.doubts import DOUBTS, raise_doubt

_NOTES = {
    "exact": "Stored as exact float64, as float32 would change some of the numbers",
    "money": "Stored as numbers, without their currency sign",
    "cut": "Cut from nanoseconds to microseconds",
}
_DECLARATIONS = {"numbers": "float32", "dates": "timestamp", "booleans": "bool"}
_QUOTED_TYPES = {Evidence.QUOTED_FLOAT: "float32", Evidence.QUOTED_INT: "int64", Evidence.QUOTED_BOOL: "bool"}


class Inferred(NamedTuple):
    """
    A layout, and ``notes`` on each way in which the stored values differ from the input's.

    :param kept: The columns and fields that have an earlier version's type in place of their own.
    """

    layout: Group
    notes: list[str]
    kept: dict[str, KeptType]


def infer_layout(
    profile: Profile,
    declared: Mapping[str, Declared],
    fill: Mapping[str, str],
    accepted: Container[str] = (),
    *,
    is_stored: bool = True,
    earlier: EarlierSchema | None = None,
) -> Inferred:
    """Return the layout. What is not ``declared`` keeps the type and the classes that it had ``earlier``."""
    columns = profile.fields or {}
    if unknown := declared.keys() - columns.keys():
        for name in sorted(unknown.difference(profile.paths(), _in_empty_columns(profile, earlier))):
            raise no_such_column(name, profile.paths() if "/" in name else columns, "features")
    of_fields = {name: declared[name] for name in unknown}
    marks = _decimal_marks(columns, declared)
    inference = _Inference(fill, marks, of_fields, accepted, is_stored, earlier or EarlierSchema())
    layout = Group(
        {name: inference.column(name, columns[name], declared.get(name)) for name in sorted(columns)}
    )
    for path in sorted(of_fields.keys() - inference.seen):
        raise InvalidSpecError(
            f'features has "{path}", and also a connector for a column around it. Keep one.'
        )
    _check_names(layout, columns, fill)
    notes = [f"{_NOTES[note]}: {some_of(names)}." for note, names in sorted(inference.notes.items())]
    if quoted := inference.quoted:
        notes.append(
            f"Stored as text, because the numbers or booleans are in quotes: {', '.join(quoted)}. To convert "
            f"them, declare features={json.dumps(quoted, ensure_ascii=False)}."
        )
    return Inferred(layout, notes + inference.label_notes, inference.kept)


def _in_empty_columns(profile: Profile, earlier: EarlierSchema | None) -> Iterator[str]:
    """Name the earlier fields that today's rows cannot show, as what they lie in is always null or empty."""
    for path, node in earlier.fields.items() if earlier else ():
        parts = list(profile.at(path))
        if parts and not any(part.fields for part in parts):
            yield from (name for name, _, _ in leaves(node, path))


def column_types(profile: Profile, declared: Mapping[str, str]) -> dict[str, Node | str]:
    """Give each column a type that loses nothing, or else say why it has none."""
    columns = profile.fields or {}
    inference = _Inference({}, _decimal_marks(columns, declared), declared)

    def widened(path: str, leaf: Leaf) -> Leaf:
        return replace(
            leaf, type="float64" if leaf.type == "float32" else leaf.type, optional=False, gaps_as=""
        )

    types: dict[str, Node | str] = {}
    for name, column in columns.items():
        try:
            types[name] = with_leaves(inference.column(name, column, declared.get(name)), widened)
        except BadInputError as error:
            types[name] = str(error)
    return types


def _decimal_marks(columns: Mapping[str, Profile], declared: Container[str]) -> set[str]:
    """Return the marks that the columns which are surely numbers show."""
    not_numbers = {Evidence.CELL_TEXT, Evidence.CELL_DATE}
    numbers = [
        c.evidence for n, c in columns.items() if n not in declared and not c.evidence.keys() & not_numbers
    ]
    return {mark for sign, mark in DECIMAL_MARKS.items() if any(sign in seen for seen in numbers)}


def no_such_column(name: str, columns: Iterable[str], setting: str, file: str = "The input") -> BadInputError:
    """Say that a setting names a column that is not there, and which one may be meant."""
    by_lower_case = {column.lower(): column for column in columns}
    close = difflib.get_close_matches(name.lower(), by_lower_case, 1)
    hint = (
        f'Did you mean "{by_lower_case[close[0]]}"?'
        if close
        else f"It has {quote([*by_lower_case.values()])}."
    )
    return BadInputError(f'{file} has no column "{name}", which {setting} names. {hint}')


@dataclass
class _Inference:
    """Only the inference that ``is_final`` questions a column, as a step may be there to mend it."""

    fill: Mapping[str, str]
    marks: set[str]
    of_fields: Mapping[str, Declared] = field(default_factory=dict)
    accepted: Container[str] = DOUBTS
    is_final: bool = False
    earlier: EarlierSchema = field(default_factory=EarlierSchema)
    kept: dict[str, KeptType] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)
    notes: dict[str, list[str]] = field(default_factory=dict)
    quoted: dict[str, str] = field(default_factory=dict)
    label_notes: list[str] = field(default_factory=list)

    def column(self, name: str, profile: Profile, declared: Declared | None) -> Node:
        return self._field(name, profile, declared, missing=False, in_list=False)

    def _field(
        self, path: str, profile: Profile, declared: Declared | None, *, missing: bool, in_list: bool
    ) -> Node:
        if isinstance(declared, Node):
            return self._complete(path, declared, profile)
        earlier = self.earlier.fields.get(path)
        if earlier is None or not may_keep(earlier, declared):
            return self._infer(path, profile, declared, missing=missing, in_list=in_list)
        own = self._on_its_own(path, profile, declared, missing=missing, in_list=in_list)
        is_struct = are_structs_alike(earlier, profile)
        if is_struct or (own and types_of(own) == types_of(earlier)) or (own is None and declared):
            return as_optional_as(
                earlier, self._infer(path, profile, declared, missing=missing, in_list=in_list)
            )
        has_gaps = missing or profile.without_blanks().missing or not has_values(profile)
        has_gaps |= Evidence.NULL_WORD in profile.evidence and types_of(earlier) != types_of(Leaf("text"))
        kept = kept_type(
            earlier, own, profile, has_gaps=has_gaps and not in_list and self._fill(path) is None
        )
        if declared is None and own is None:
            kept = replace(
                kept, wanted=self._on_its_own(path, profile, "text", missing=missing, in_list=in_list)
            )
        kept = replace(kept, signs=set()) if declared else kept
        self.seen.update(profile.paths(path), (name for name, _, _ in leaves(earlier, path)))
        self.kept[path] = replace(kept, kept=self._with_classes(path, kept.kept, own))
        return self._complete(path, self.kept[path].kept, profile)

    def _on_its_own(
        self, path: str, profile: Profile, kind: str | Classes | None, *, missing: bool, in_list: bool
    ) -> Node | None:
        """Return the type that today's values alone would give, if any does, and note nothing."""
        trial = _Inference(self.fill, self.marks, self.of_fields, self.accepted, self.is_final)
        trial.earlier = EarlierSchema(classes=self.earlier.classes)
        with suppress(BadInputError):
            return trial._infer(path, profile, kind, missing=missing, in_list=in_list)
        return None

    def _with_classes(self, path: str, node: Node, own: Node | None) -> Node:
        """Give the labels of an earlier type all known classes, and today's."""
        found = {name: leaf for name, leaf, _ in leaves(own, path) if leaf.type == "label"} if own else {}

        def label(name: str, leaf: Leaf) -> Leaf:
            if leaf.type != "label" or name in found:
                return found.get(name, leaf)
            if isinstance(pinned := self.of_fields.get(name), Classes):
                return self._scalar(name, Profile(), pinned, in_list=False)
            if (known := self.earlier.classes.get(name)) is None:
                return leaf
            return extend_label(name, Profile(), self._fill(name), self.accepted, known)[0]

        return with_leaves(node, label, path)

    def _complete(self, path: str, node: Node, profile: Profile) -> Node:
        """Add to a declared layout what a connector cannot say."""
        if isinstance(node, Group):
            fields = profile.fields or {}
            return Group(
                {
                    n: self._complete(nested(path, n), c, fields.get(n, Profile()))
                    for n, c in node.fields.items()
                }
            )
        if isinstance(node, Repeated):
            return replace(node, item=self._complete(path, node.item, profile.item or Profile()))
        node = replace(node, fill=self._fill(path))
        if node.is_integer or node.type in FLOATS:
            mark = decimal_mark(path, profile.evidence, self.marks)
            return replace(node, decimal=mark, has_currency=len(profile.currencies) == 1)
        if node.type == "label":
            self.label_notes += label_notes(path, node, profile)
        if node.type == "timestamp":
            _check_zones(path, profile.evidence, self.accepted)
            return replace(node, day_first=is_day_first(path, profile.evidence))
        return node

    def _infer(
        self, path: str, profile: Profile, kind: str | Classes | None, *, missing: bool, in_list: bool
    ) -> Node:
        if profile.single is not None:
            (profile.item or profile).add(profile.single)
        profile = profile.without_blanks()
        missing |= profile.missing
        if len(found := _shapes(profile)) > 1:
            shown = [text for sign, text in profile.evidence.items() if sign is not Evidence.QUOTED_TEXT]
            example = "".join(f" (such as {text})" for text in shown[-1:])
            raise BadInputError(
                f'Column "{path}" mixes {" and ".join(found)}{example}. '
                "Declare it with a tfds.features connector. Rows that do not fit that are then bad records."
            )
        if profile.fields is not None:
            fields = {}
            for name, child in sorted(profile.fields.items()):
                self.seen.add(own := nested(path, name))
                declared = self.of_fields.get(own, kind)
                fields[name] = self._field(own, child, declared, missing=missing, in_list=in_list)
            return Group(fields)
        if profile.item is not None:
            item = self._infer(path, profile.item, kind, missing=False, in_list=True)
            is_fixed = profile.length != VARYING and not missing
            if is_fixed and isinstance(item, Leaf) and item.type not in ("label", "image"):
                return replace(item, shape=(profile.length, *item.shape))
            return Repeated(item)
        leaf = self._scalar(path, profile, kind, in_list=in_list)
        missing |= Evidence.NULL_WORD in profile.evidence and leaf.type not in ("text", "bytes")
        if missing and not in_list and self._fill(path) is None and kind not in ("image", "bool"):
            leaf = replace(leaf, optional=True, gaps_as=_float_for(leaf.type, profile.evidence, kind))
        return self._complete(path, leaf, profile)

    def _scalar(self, path: str, profile: Profile, declared: str | Classes | None, *, in_list: bool) -> Leaf:
        seen = profile.evidence
        if isinstance(declared, Classes):
            return Leaf(
                "label",
                num_classes=declared.count,
                names=declared.names,
                numbers_are_names=declared.are_names,
            )
        if declared == "label" and (known := self.earlier.classes.get(path)):
            leaf, others = extend_label(path, profile, self._fill(path), self.accepted, known)
            self.kept |= {path: KeptType(leaf, None, values=others)} if others else {}
            return leaf
        if declared == "label":
            return infer_label(path, profile, self._fill(path), self.accepted)
        if declared == "image":
            return Leaf(
                "image", as_viewed=True, image_dtype="uint16" if Evidence.DEEP_IMAGE in seen else "uint8"
            )
        kind = declared or self._type_of(path, profile, in_list=in_list)
        if kind in ("timestamp", "time", "duration") and Evidence.NANOSECONDS in seen:
            self.notes.setdefault("cut", []).append(path)
        return Leaf(kind, encoding="bytes" if kind == "float64" else "none")

    def _type_of(self, path: str, profile: Profile, *, in_list: bool) -> str:
        seen = profile.evidence
        # Amounts in several currencies cannot be compared.
        kind = "text" if len(profile.currencies) > 1 else scalar_type(path, seen, self.marks)
        if kind == "float32" and Evidence.BELOW_FLOAT32 in seen and not in_list:
            kind = "float64"
        if kind == "text" and self.is_final:
            _check_is_text(path, profile)
        if kind == "text" and Evidence.QUOTED_TEXT not in seen:
            self._note_quoted(path, seen.keys())
        if kind == "float64":
            self.notes.setdefault("exact", []).append(path)
        if kind != "text" and profile.currencies:
            self.notes.setdefault("money", []).append(path)
        return kind

    def _note_quoted(self, path: str, seen: Container[Evidence]) -> None:
        kinds = [kind for sign, kind in _QUOTED_TYPES.items() if sign in seen]
        if kinds and (kinds == ["bool"] or "bool" not in kinds):
            self.quoted[path] = kinds[0]

    def _fill(self, path: str) -> str | None:
        """Find the fill value of a leaf, or else that of the nearest column around it."""
        while path and path not in self.fill:
            path = path.rpartition("/")[0]
        return self.fill.get(path)


def _float_for(kind: str, seen: Container[Evidence], declared: object) -> str:
    """Return the float type that holds a column with gaps exactly, if one does and is wanted."""
    if kind in FLOATS:
        return kind
    if kind not in ("int64", "bool") or declared or Evidence.PAST_FLOAT64 in seen:
        return ""
    return "float64" if Evidence.PAST_FLOAT32 in seen else "float32"


def _check_is_text(path: str, profile: Profile) -> None:
    if look := usual_look(profile.looks):
        odd = profile.looks[OTHERS]
        raise BadInputError(
            f'Column "{path}" holds {look}, but for {odd:,} cell{"s" * (odd > 1)}, such as '
            f"{profile.evidence.get(Evidence.ODD_CELL, 'a long text')}. If that stands for a missing "
            "value, add it to the source's null_values. If the column is text, declare "
            f'features={{"{path}": "text"}}. To drop such rows, declare it as "{_DECLARATIONS[look]}" '
            "and set max_bad_records."
        )


def _check_zones(path: str, seen: Mapping[Evidence, str], accepted: Container[str]) -> None:
    if Evidence.ZONED in seen and Evidence.ZONELESS in seen:
        raise_doubt(
            "mixed_zones",
            f'Only some of the times in "{path}" have a zone: {seen[Evidence.ZONED]} has one, and '
            f"{seen[Evidence.ZONELESS]} would be taken as UTC. Give each its zone.",
            accepted,
        )


def _shapes(profile: Profile) -> list[str]:
    shapes = {"lists": profile.item, "structs": profile.fields, "single values": profile.evidence or None}
    return [shape for shape, seen in shapes.items() if seen is not None]


def _check_names(layout: Group, columns: Mapping[str, Profile], fill: Mapping[str, str]) -> None:
    paths = [path for path, _, _ in leaves(layout)]
    check_width(len(paths))
    for path, count in Counter(paths).most_common(1):
        if count > 1:
            raise BadInputError(
                f'Two columns would both be stored as "{path}". Rename one with steps.Select.'
            )
    for name in fill:
        if not any(path == name or path.startswith(f"{name}/") for path in paths):
            raise no_such_column(name, paths, "fill")
    check_spellings(columns)


def check_spellings(columns: Mapping[str, Profile]) -> None:
    """Refuse what seems one column, under names that differ from row to row in letter case."""
    spellings: dict[str, str] = {}
    for name in sorted(name for name, column in columns.items() if column.missing):
        if (other := spellings.setdefault(name.lower(), name)) != name:
            raise BadInputError(
                f'Some rows have a column "{other}" and others "{name}", which differ only in letter case. '
                "Give them one name, or two distinct ones, in the files or with steps.Map."
            )
