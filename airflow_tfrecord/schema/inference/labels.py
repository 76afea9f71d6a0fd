"""The classes of a column that is declared as ``"label"``, from the values of all splits."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice

import pyarrow as pa
from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.earlier import KnownClasses
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.inference.scalar_types import decimal_mark
from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.layout import Classes, Leaf
from airflow_tfrecord.schema.numbers import FLOAT32_EXACT, currencies_in, parse_numbers
from airflow_tfrecord.schema.spelling import NO_LABEL_WORDS, NULL_WORDS
from airflow_tfrecord.spec.doubts import raise_doubt

# As in TFDS, this stands for "no label".
UNLABELLED = -1
_BOOLEANS = {Evidence.BOOL, Evidence.CELL_BOOL}
_TYPED_NUMBERS = {Evidence.INT64, Evidence.FLOAT32}
_NOT_NUMBERS = {
    *_BOOLEANS,
    *(Evidence.TEXT, Evidence.BYTES, Evidence.CELL_TEXT, Evidence.DOTTED, Evidence.UNSUPPORTED),
    *(Evidence.TIMESTAMP, Evidence.TIME, Evidence.DURATION, Evidence.CELL_DATE, Evidence.DATE_OR_INT),
}
_MOST_SHOWN = 6

Meaning = Decimal | str


def meanings(spellings: Sequence[str], decimal: str = ".") -> list[Meaning]:
    """Say what each spelling stands for, so that 2 and 2.0, or True and TRUE, are equal."""
    numbers = parse_numbers(pa.array(spellings, pa.string()), decimal, only=False).to_pylist()
    return [
        Decimal(number) if number and number[-1] in "0123456789." and len(number) < 40 else spelling.lower()
        for spelling, number in zip(spellings, numbers, strict=True)
    ]


def set_unlabelled_apart(split: Profile) -> Profile:
    """Keep -1 out of the classes of each label that has no other value in this split."""
    parts = list(_with_items(split))
    values = [value for part in parts for value in part.distinct if value.lower() not in NULL_WORDS]
    if values and all(value.startswith("-") for value in values) and set(meanings(values)) == {UNLABELLED}:
        for part in parts:
            part.unlabelled, part.distinct = part.distinct, set()
    for part in parts:
        for field in (part.fields or {}).values():
            set_unlabelled_apart(field)
    return split


def infer_label(path: str, profile: Profile, fill: str | None, accepted: Container[str]) -> Leaf:
    """Find the classes. Whole numbers are their own ids, and other values get theirs in sorted order."""
    decimal = _decimal_mark(path, profile)
    values = profile.distinct - _words_for_no_label(profile, is_numbers=decimal is not None)
    # Beside 1 alone, -1 is the other class of a binary problem.
    if profile.unlabelled and set(meanings(list(values))) <= {1}:
        values |= {value for value in profile.unlabelled if value.lower() not in NULL_WORDS}
    if fill and not (decimal and values and meanings([fill]) == [UNLABELLED]):
        values.add(fill)
    if not values:
        raise BadInputError(f'The label "{path}" has no values. Declare it as a ClassLabel with names.')
    names = sorted(values)
    meant = meanings(names, decimal or ".")
    # In text, 1 and 01 may be two codes.
    is_whole = decimal or (all(map(str.isdecimal, names)) and len(set(meant)) == len(names))
    if is_whole and all(map(_is_id, meant)):
        return Leaf("label", num_classes=int(max(meant)) + 1, decimal=decimal or ".")
    if (
        UNLABELLED in meant
        and set(meant) - {UNLABELLED, 1}
        and all(_is_id(each) for each in meant if each != UNLABELLED)
    ):
        raise_doubt(
            "minus_one_class",
            f'"{path}" has -1 among the labels from 0 up. As a class, it would move every other id. '
            f'To make it no label, declare features={{"{path}": '
            f"tfds.features.ClassLabel(num_classes={int(max(meant)) + 1})}}.",
            accepted,
        )
    if decimal or _are_booleans(profile):
        # 3.1 and 3.10 may be two versions.
        keys = [meaning if _is_exact(meaning) else name for meaning, name in zip(meant, names, strict=True)]
        shortest = dict(sorted(zip(keys, names, strict=True), key=lambda pair: -len(pair[1]))).values()
        names = names if len(shortest) == len(names) else sorted(map(str.lower, shortest))
    _check_distinct(path, names, accepted)
    return _named(path, names)


def extend_label(
    path: str, profile: Profile, fill: str | None, accepted: Container[str], known: KnownClasses
) -> tuple[Leaf, set[str]]:
    """Add today's classes to the known ones. Also return the values that cannot be classes beside those."""
    decimal, names = _decimal_mark(path, profile), known.classes.names
    are_numbers = decimal is not None and all(isinstance(each, Decimal) for each in meanings(names))
    with_known = replace(profile, distinct=profile.distinct | set(names))
    values = profile.distinct - (_words_for_no_label(with_known, is_numbers=are_numbers) - set(names))
    values |= {fill} if fill and (fill in names or meanings([fill]) != [UNLABELLED]) else set()
    meant = dict(zip(values, meanings(list(values), decimal or "."), strict=True))
    if not names:
        ids = [int(meaning) for meaning in meant.values() if _is_id(meaning)]
        leaf = Leaf("label", num_classes=known.up_to(max(ids, default=0) + 1).count, decimal=decimal or ".")
        others = {value for value in values & profile.distinct if not _is_id(meant[value])}
        return replace(leaf, num_classes=max(leaf.num_classes, known.classes.count * bool(others))), others
    spelled = {
        meaning: name for name, meaning in zip(names, meanings(names), strict=True) if _is_exact(meaning)
    }
    is_typed = decimal is not None or _are_booleans(profile)
    new = sorted(values.difference(names), key=lambda value: (len(value), value))
    used = {
        spelled.setdefault(meant[value], value) if is_typed and _is_exact(meant[value]) else value
        for value in new
    }
    used |= values.intersection(names) | (
        {spelled[Decimal(UNLABELLED)]} if profile.unlabelled and UNLABELLED in spelled else set()
    )
    classes = known.including(used or names[:1])
    _check_distinct(path, classes.names, accepted, len(names))
    # Whole numbers beside classes that are words may as well be their ids.
    may_be_ids = decimal is not None and not any(isinstance(each, Decimal) for each in meanings(names))
    return _named(path, names if may_be_ids and new else classes.names), set(
        new
    ) & profile.distinct if may_be_ids else set()


def reads_the_same(label: Leaf, count: int) -> bool:
    """Tell whether each value that fitted a label's first ``count`` classes has the same id among all."""
    added = label.names[count:]
    before = {Decimal(UNLABELLED), *filter(_is_value, meanings(label.names[:count] if added else ()))}
    return not any(
        name.lower() in NULL_WORDS
        or meaning in before
        or (isinstance(meaning, Decimal) and not label.numbers_are_names)
        for name, meaning in zip(added, meanings(added), strict=True)
    )


def pinned_classes(names: Sequence[object]) -> Classes:
    """Return the classes that ``features`` lists. Unless some are numbers, a number in the data is an id."""
    texts = tuple(map(str, names))
    return Classes(len(texts), texts, are_names=any(map(_is_value, meanings(texts))))


def has_other_classes(profile: Profile, names: Sequence[str]) -> bool:
    """Tell whether a column has values that are neither among some classes' names nor meant as their ids."""
    are_numbers = all(isinstance(meaning, Decimal) for meaning in meanings(names))
    if are_numbers and profile.evidence.keys() & _TYPED_NUMBERS:
        return True
    others = profile.distinct - _words_for_no_label(profile, is_numbers=are_numbers) - set(names)
    return any(are_numbers or isinstance(meaning, str) for meaning in meanings(list(others)))


def label_notes(path: str, leaf: Leaf, profile: Profile) -> Iterator[str]:
    """Point out ids that differ from what the values suggest."""
    meant = meanings(leaf.names)
    if meant == list(range(len(meant))) or not all(isinstance(meaning, Decimal) for meaning in meant):
        return
    pairs = _some(f"{show(name, path)} is {index}" for index, name in enumerate(leaf.names))
    if leaf.numbers_are_names:
        yield f'The {len(meant):,} classes of "{path}" are numbers, but not their own ids: {pairs}.'
    elif profile.evidence.keys() & _TYPED_NUMBERS:
        yield f'The numbers in "{path}" are taken for class ids, as in TFDS, and not for names: {pairs}.'


def _words_for_no_label(profile: Profile, *, is_numbers: bool) -> set[str]:
    """Return the values that are no class. ``None`` may be an answer, and ``NA`` is a code among codes."""
    words = profile.blank_words
    if is_numbers:
        return words | {value for value in profile.distinct if value.lower() in NULL_WORDS}
    has_codes = any(
        re.fullmatch("[A-Z]{2,5}", value) for value in profile.distinct - words - {"TRUE", "FALSE"}
    )
    return {word for word in words if word.lower() in NO_LABEL_WORDS or (word == "NA" and not has_codes)}


def _are_booleans(profile: Profile) -> bool:
    return profile.evidence.keys() - {Evidence.NULL_WORD, Evidence.ODD_CELL} <= _BOOLEANS


def _check_distinct(path: str, names: Sequence[str], accepted: Container[str], known: int = 0) -> None:
    first = {name.casefold(): name for name in names[:known]}
    for name in names[known:]:
        if (other := first.setdefault(name.casefold(), name)) != name:
            raise_doubt(
                "similar_classes",
                f'"{path}" has the classes {show(other, path)} and {show(name, path)}, which differ only in '
                f"letter case. "
                "Spell them alike, as with lower() in steps.Select.",
                accepted,
            )


def _with_items(profile: Profile) -> Iterator[Profile]:
    yield profile
    for part in filter(None, (profile.item, profile.single)):
        yield from _with_items(part)


def _decimal_mark(path: str, profile: Profile) -> str | None:
    """Return the decimal mark of a column of numbers, or None if it is not clearly one."""
    seen = profile.evidence.keys() - {Evidence.NULL_WORD}
    if not seen or seen & _NOT_NUMBERS or currencies_in(pa.array(profile.distinct, pa.string())):
        return None
    try:
        return decimal_mark(path, profile.evidence, set())
    except BadInputError:
        return None


def _is_value(meaning: Meaning) -> bool:
    return isinstance(meaning, Decimal) or meaning in ("true", "false")


def _is_exact(meaning: Meaning) -> bool:
    return meaning in ("true", "false") or (
        isinstance(meaning, Decimal) and meaning == meaning.to_integral_value()
    )


def _is_id(meaning: Meaning) -> bool:
    return isinstance(meaning, Decimal) and 0 <= meaning <= FLOAT32_EXACT and meaning == int(meaning)


def _named(path: str, names: Sequence[str]) -> Leaf:
    for name in names:
        if "\n" in name or "\r" in name:
            raise BadInputError(
                f'The class {show(name, path)} of "{path}" has a line break, which TFDS loses.'
            )
    return Leaf("label", num_classes=len(names), names=tuple(names), numbers_are_names=True)


def _some(items: Iterable[str]) -> str:
    shown = list(islice(items, _MOST_SHOWN + 1))
    return ", ".join(shown[:_MOST_SHOWN]) + (", and so on" if shown[_MOST_SHOWN:] else "")
