"""From the evidence of a column's scalars to one type, and one way to read what could be read in two."""

from collections.abc import Mapping

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.inference.evidence import TYPES, Evidence

Seen = Mapping[Evidence, str]

_CELLS = {
    Evidence.CELL_BOOL: "bool",
    Evidence.CELL_INT: "int64",
    Evidence.CELL_FLOAT: "float32",
    Evidence.CELL_DATE: "timestamp",
    Evidence.CELL_TEXT: "text",
    Evidence.POINT_OR_THOUSANDS: "int64",
    Evidence.COMMA_OR_THOUSANDS: "int64",
}
DECIMAL_MARKS = {Evidence.DECIMAL_POINT: ".", Evidence.DECIMAL_COMMA: ","}


def scalar_type(column: str, seen: Seen, marks_elsewhere: set[str]) -> str:
    """Choose the one type that holds every value. ``marks_elsewhere`` are other columns' decimal marks."""
    if Evidence.UNSUPPORTED in seen:
        raise BadInputError(
            f'Column "{column}" has a type that an Example cannot hold: {seen[Evidence.UNSUPPORTED]}. '
            "Leave it out, or convert it, with steps.Select."
        )
    types = {str(sign): seen[sign] for sign in TYPES if sign in seen}
    if Evidence.WHOLE_DECIMAL in seen:
        # Amounts that happen to be whole stay floats, unless that would change them.
        types["int64" if Evidence.PAST_FLOAT64 in seen else "float32"] = seen[Evidence.WHOLE_DECIMAL]
    if not types.keys() & {"text", "bytes"}:
        types |= _cell_type(column, seen, marks_elsewhere, alone=not types)
    elif Evidence.CELL_TEXT in seen:
        types.setdefault("text", seen[Evidence.CELL_TEXT])
    for narrow, wide in (("int64", "float32"), ("text", "bytes")):
        if wide in types:
            types.pop(narrow, None)
    if len(types) > 1:
        raise _mixed(column, [f"{kind} ({example})" for kind, example in types.items()])
    kind = next(iter(types), "text")
    if kind == "float32" and Evidence.PAST_FLOAT32 in seen:
        return "float64"
    if kind == "int64" and Evidence.PAST_INT64 in seen:
        if Evidence.NEGATIVE not in seen:
            return "uint64"
        if Evidence.INT64 in seen:
            raise _mixed(column, [seen[Evidence.NEGATIVE], seen[Evidence.PAST_INT64]])
        return "text"
    return kind


def _cell_type(column: str, seen: Seen, marks_elsewhere: set[str], *, alone: bool) -> dict[str, str]:
    types = {kind: seen[sign] for sign, kind in _CELLS.items() if sign in seen}
    if Evidence.DATE_OR_INT in seen:
        types["int64" if types.keys() & {"int64", "float32"} else "timestamp"] = seen[Evidence.DATE_OR_INT]
    if not types:
        return {"text": seen[Evidence.NULL_WORD]} if alone and Evidence.NULL_WORD in seen else {}
    example = types.get("text") or next(iter(types.values()))
    if not types.keys() <= {"int64", "float32"}:
        return types if len(types) == 1 else {"text": example}
    mark = decimal_mark(column, seen, marks_elsewhere)
    if Evidence.DOTTED in seen and mark != ",":
        return {"text": seen[Evidence.DOTTED]}
    fraction = Evidence.POINT_OR_THOUSANDS if mark == "." else Evidence.COMMA_OR_THOUSANDS
    return {"float32" if fraction in seen or "float32" in types else "int64": example}


def decimal_mark(column: str, seen: Seen, marks_elsewhere: set[str]) -> str:
    """Decide whether 1.234 and 1,234 are fractions or thousands: by this column, else by the others."""
    own = {mark for sign, mark in DECIMAL_MARKS.items() if sign in seen}
    marks = own or marks_elsewhere
    unclear = seen.get(Evidence.COMMA_OR_THOUSANDS) or seen.get(Evidence.POINT_OR_THOUSANDS)
    # Outside semicolon files decimal commas are rare, so neither another column nor such a file settles it.
    if Evidence.UNCLEAR_WITHOUT_SEMICOLONS in seen and (not own or Evidence.SEMICOLONS in seen):
        marks = marks | {"."} if marks or Evidence.COMMA_OR_THOUSANDS not in seen else marks
    if len(marks) == 1:
        return next(iter(marks))
    if unclear:
        raise BadInputError(
            f'Column "{column}": {unclear} could be a fraction or a whole number with its thousands grouped. '
            'Set the source\'s decimal to "." or ",", or declare the column as text.'
        )
    return "."


def is_day_first(column: str, seen: Seen) -> bool:
    """Decide whether 01/02/2024 is in February, by the column's other dates."""
    day_first, month_first = seen.get(Evidence.DAY_FIRST), seen.get(Evidence.MONTH_FIRST)
    if Evidence.DAY_OR_YEAR_FIRST in seen:
        problem = f"{seen[Evidence.DAY_OR_YEAR_FIRST]} could have the year first or last"
    elif day_first and month_first:
        problem = f"{day_first} has the day first, but {month_first} has the month first"
    elif not (day_first or month_first) and Evidence.DAY_OR_MONTH_FIRST in seen:
        problem = f"{seen[Evidence.DAY_OR_MONTH_FIRST]} could have the day or the month first"
    else:
        return bool(day_first)
    raise BadInputError(
        f'Column "{column}": {problem}. '
        'Set the source\'s date_format, such as "%d/%m/%Y", or declare the column as text.'
    )


def _mixed(column: str, examples: list[str]) -> BadInputError:
    return BadInputError(
        f'Column "{column}" holds values that no one type fits: {" and ".join(examples)}. '
        "Declare its type in features. Rows that do not fit that type are then bad records."
    )
