"""The classes of a column that is declared as ``"label"``, from the values of all splits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice

import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.inference.scalar_types import decimal_mark
from airflow_tfrecord.schema.inference.thinning import FLOAT32_EXACT
from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.schema.numbers import parse_numbers
from airflow_tfrecord.schema.spelling import NULL_WORDS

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


def infer_label(path: str, profile: Profile, fill: str | None) -> Leaf:
    """Find the classes. Whole numbers are their own ids, and other values get theirs in sorted order."""
    profile = profile.without_blanks()
    seen = profile.evidence.keys()
    decimal = _decimal_mark(path, profile)
    is_typed = bool(seen - {Evidence.NULL_WORD}) and (
        decimal is not None or seen <= {*_BOOLEANS, Evidence.NULL_WORD}
    )
    words = {value for value in profile.distinct if is_typed and value.lower() in NULL_WORDS}
    values = profile.distinct - words
    # Beside 1 alone, -1 is the other class of a binary problem.
    if profile.unlabelled and set(meanings(list(values))) <= {1}:
        values |= {value for value in profile.unlabelled if value.lower() not in NULL_WORDS}
    if fill and not (decimal and values and meanings([fill]) == [UNLABELLED]):
        values.add(fill)
    if not values:
        raise BadInputError(f'The label "{path}" has no values. Declare it as a ClassLabel with names.')
    names = sorted(values)
    if not is_typed:
        return _named(path, names)
    meant = meanings(names, decimal or ".")
    if all(map(_is_id, meant)):
        return Leaf("label", num_classes=int(max(meant)) + 1, decimal=decimal or ".")
    # 3.1 and 3.10 may be two versions, and "None" a third answer beside true and false.
    keys = [meaning if _is_exact(meaning) else name for meaning, name in zip(meant, names, strict=True)]
    shortest = dict(sorted(zip(keys, names, strict=True), key=lambda pair: -len(pair[1]))).values()
    return _named(
        path, sorted({*(names if len(shortest) == len(names) else map(str.lower, shortest)), *words})
    )


def label_notes(path: str, leaf: Leaf, profile: Profile) -> Iterator[str]:
    """Point out ids that differ from what the values suggest."""
    if not leaf.names:
        return
    meant = meanings(leaf.names)
    differ = any(meaning != index for index, meaning in enumerate(meant))
    are_numbers = all(isinstance(meaning, Decimal) for meaning in meant)
    pairs = _some(f"{show(name)} is {index}" for index, name in enumerate(leaf.names))
    if not leaf.numbers_are_names:
        if are_numbers and differ and profile.evidence.keys() & _TYPED_NUMBERS:
            yield f'The numbers in "{path}" are taken for class ids, as in TFDS, and not for names: {pairs}.'
        return
    if UNLABELLED in meant:
        yield (
            f'In "{path}", -1 is a class like the others: {pairs}. '
            "If it stands for no label, declare the column as a ClassLabel."
        )
    elif are_numbers and differ:
        yield f'The classes of "{path}" get their ids in the order of their names as text: {pairs}.'
    if Evidence.NULL_WORD in profile.evidence and _NOT_NUMBERS.isdisjoint(
        profile.evidence.keys() - _BOOLEANS
    ):
        for word in [name for name in leaf.names if name.lower() in NULL_WORDS][:1]:
            yield f'In "{path}", {show(word)} is a class. If it stands for no label, list it in null_values.'
    alike = defaultdict(list)
    for name, meaning in zip(leaf.names, meant, strict=True):
        alike[meaning].append(show(name))
    if twins := [" and ".join(names) for names in alike.values() if names[1:]]:
        yield f'"{path}" has classes that differ only in letter case or spelling: {_some(twins)}.'


def _with_items(profile: Profile) -> Iterator[Profile]:
    yield profile
    for part in filter(None, (profile.item, profile.single)):
        yield from _with_items(part)


def _decimal_mark(path: str, profile: Profile) -> str | None:
    """Return the decimal mark of a column of numbers, or None if it is not clearly one."""
    if profile.evidence.keys() & _NOT_NUMBERS:
        return None
    try:
        return decimal_mark(path, profile.evidence, set())
    except BadInputError:
        return None


def _is_exact(meaning: Meaning) -> bool:
    return meaning in ("true", "false") or (
        isinstance(meaning, Decimal) and meaning == meaning.to_integral_value()
    )


def _is_id(meaning: Meaning) -> bool:
    return isinstance(meaning, Decimal) and 0 <= meaning <= FLOAT32_EXACT and meaning == int(meaning)


def _named(path: str, names: Sequence[str]) -> Leaf:
    for name in names:
        if "\n" in name or "\r" in name:
            raise BadInputError(f'The class {show(name)} of "{path}" has a line break, which TFDS loses.')
    return Leaf("label", num_classes=len(names), names=tuple(names), numbers_are_names=True)


def _some(items: Iterable[str]) -> str:
    shown = list(islice(items, _MOST_SHOWN + 1))
    return ", ".join(shown[:_MOST_SHOWN]) + (", and so on" if shown[_MOST_SHOWN:] else "")
