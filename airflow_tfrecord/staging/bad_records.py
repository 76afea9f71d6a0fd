"""Bad records: set aside up to the limit, and past it reported."""

from collections.abc import Iterable, Sequence

import msgspec

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.invalid import BadRecord, without_values
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT, Unit

# Showing several at once spares the user a build for each.
MOST_SHOWN = 10


class SetAside(msgspec.Struct, frozen=True):
    """A bad record. Its ``place`` is relative to its source's root, and its ``full_place`` is not."""

    place: str
    full_place: str
    reason: str


def set_aside(units: Unit | Sequence[Unit], records: Iterable[BadRecord]) -> list[SetAside]:
    """Give bad records their places: those of a unit, or those that are numbered through several."""

    def placed(number: int, reason: str, key: str | None) -> SetAside:
        index, row = divmod(number, ROWS_OF_A_UNIT)
        unit = units if isinstance(units, Unit) else units[index]
        if unit.is_unordered:
            place = f"{unit.name}, key {key}" if key else unit.name
            return SetAside(place, place, reason)
        return SetAside(unit.place(row, relative=True), unit.place(row), reason)

    return [placed(*record) for record in sorted(records, key=lambda record: record[:2])]


def in_fixed_order(records: list[SetAside], unit: Unit) -> list[SetAside]:
    """Sort the bad records of a source whose units, such as this one, come in no order."""
    return sorted(records, key=msgspec.structs.astuple) if unit.is_unordered else records


def check_limit(records: Sequence[SetAside], limit: int) -> None:
    """Fail if there are more bad records than the limit."""
    if len(records) <= limit:
        return
    alike: dict[str, list[SetAside]] = {}
    for record in records:
        alike.setdefault(without_values(record.reason), []).append(record)
    lines = [_message(*some) for some in list(alike.values())[:MOST_SHOWN]]
    if limit:
        lines.append(f"There are more bad records than max_bad_records, {limit:,}. Mend them, or raise it.")
    else:
        lines.append(
            "Mend the input or the declared features, or set max_bad_records to set such rows aside."
        )
    raise BadInputError("\n".join(lines))


def _message(first: SetAside, *alike: SetAside) -> str:
    """A worker stops at some bad records, so there may be more."""
    more = f" The same holds for at least {len(alike):,} more, such as {alike[0].place}." if alike else ""
    return f"{first.full_place}: {first.reason}.{more}"
