"""
What has happened to a dataset's versions since they were published: aliases, holds, withdrawals and the like.

Each change is a numbered file under ``.lifecycle/history`` that also holds the whole state after it. Only one
writer can create the next number, so a change is atomic, and the loser of a race decides again.
"""

import getpass
import re
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location

LIFECYCLE = ".lifecycle"
# By then, whoever was paused in the middle of a removal has gone on or died.
_REMOVAL_MATTERS_FOR = timedelta(days=30)
_ENTRY = re.compile(r"(\d{10})\.json")


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    What was done to a version, by whom and when.

    :param previous: The version that the ``alias`` pointed at before.
    :param until: When a hold ends.
    :param content: Names what a version held when it was withdrawn, or before rows were erased from it.
    :param examples: How many those were.
    """

    action: Literal["promote", "hold", "release", "withdraw", "restore", "replace", "remove", "erase"]
    version: str
    by: str
    at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    alias: str | None = None
    previous: str | None = None
    until: datetime | None = None
    reason: str | None = None
    content: str | None = None
    examples: int | None = None


class State(msgspec.Struct, frozen=True):
    """The changes that are in force: ``aliases`` by their names, and the others by version."""

    aliases: dict[str, Change] = {}
    holds: list[Change] = []
    withdrawn: dict[str, Change] = {}
    removed: dict[str, Change] = {}
    erased: dict[str, Change] = {}

    def aliases_of(self, version: str) -> list[str]:
        return sorted(alias for alias, change in self.aliases.items() if change.version == version)

    def holds_on(self, version: str) -> list[Change]:
        return [hold for hold in self.holds if hold.version == version and _is_live(hold)]

    def use_of(self, version: str) -> str | None:
        """Say what keeps a version from being changed, if anything does."""
        uses = [f'has the alias "{alias}"' for alias in self.aliases_of(version)]
        uses += [f"is held by {h.by} until {h.until:%Y-%m-%d %H:%M:%S} UTC" for h in self.holds_on(version)]
        return " and ".join(uses) or None

    def after(self, change: Change) -> "State":
        if change.action == "erase":
            return replace(self, erased=self.erased | {change.version: change})
        if change.action == "release":
            return replace(self, holds=[hold for hold in self.holds if hold.version != change.version])
        removed = {
            version: each
            for version, each in self.removed.items()
            if version != change.version and change.at - each.at < _REMOVAL_MATTERS_FOR
        }
        state = replace(self, holds=list(filter(_is_live, self.holds)), removed=removed)
        if change.action == "remove":
            return replace(state, removed=removed | {change.version: change})
        if change.action == "promote":
            return replace(state, aliases=self.aliases | {str(change.alias): change})
        if change.action == "hold":
            others = [hold for hold in state.holds if (hold.version, hold.by) != (change.version, change.by)]
            return replace(state, holds=[*others, change])
        if change.action == "replace":
            state = replace(state, erased={v: each for v, each in self.erased.items() if v != change.version})
        withdrawn = {version: each for version, each in self.withdrawn.items() if version != change.version}
        return replace(
            state, withdrawn=withdrawn | ({change.version: change} if change.action == "withdraw" else {})
        )


class _Entry(msgspec.Struct, frozen=True):
    """The ``token`` tells a writer its own file from an equal one."""

    change: Change
    state: State
    token: str


def state_of(dataset: Location) -> State:
    """Return what is in force now."""
    return _latest(dataset)[1]


def history_of(dataset: Location, *, skip: int = 0, most: int | None = None) -> list[Change]:
    """Return the changes, the oldest first: all, or at ``most`` so many before the last ``skip``."""
    numbers = _numbers(dataset)[::-1][skip:][:most]
    return dataset.each(lambda number: _read(dataset, number).change, reversed(numbers))


def history_folder(dataset: Location) -> Location:
    """Return where the changes are kept."""
    return dataset / f"{LIFECYCLE}/history"


def record(dataset: Location, decide: Callable[[State], Change | None]) -> Change | None:
    """Add the change that a function makes of the state. It is asked again if another writer came first."""
    while True:
        number, state = _latest(dataset)
        if (change := decide(state)) is None:
            return None
        entry = seal(_Entry(change, state.after(change), secrets.token_hex(8)))
        if dataset.store.create_through(_file(dataset, number + 1).url, entry):
            return change


def aside_of(version_dir: Location) -> Location:
    """Return where a version's files lie while it is withdrawn, which is too deep for TFDS to look."""
    return version_dir.parent / f"{LIFECYCLE}/withdrawn/{version_dir.name}"


def is_aside(folder: Location) -> bool:
    """Tell whether this is such a folder."""
    return folder.parent.parent.name == LIFECYCLE


def check_alias(alias: object) -> None:
    """Refuse a name that could be taken for a version, or that cannot be part of an asset's URI."""
    if not isinstance(alias, str) or not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", alias):
        raise InvalidSpecError(
            f"The alias {alias!r} must start with a letter, and hold only lower-case letters, digits, "
            '"_" and "-".'
        )


def this_user() -> str:
    """Name whoever runs this process. A container's user may have no name."""
    with suppress(KeyError, OSError):
        return f"{getpass.getuser()}@{socket.gethostname()}"
    return socket.gethostname()


def _is_live(hold: Change) -> bool:
    return hold.until is not None and hold.until > datetime.now(UTC)


def _file(dataset: Location, number: int) -> Location:
    return history_folder(dataset) / f"{number:010}.json"


def _numbers(dataset: Location) -> list[int]:
    names = history_folder(dataset).files()
    return sorted(int(found[1]) for found in map(_ENTRY.fullmatch, names) if found)


def _latest(dataset: Location) -> tuple[int, State]:
    numbers = _numbers(dataset)
    return (numbers[-1], _read(dataset, numbers[-1]).state) if numbers else (0, State())


def _read(dataset: Location, number: int) -> _Entry:
    if (entry := read_sealed(_file(dataset, number), _Entry)) is None:
        raise CorruptDatasetError(
            f"{_file(dataset, number)} is damaged, so it is not known which versions are in use. "
            "Delete it to do without that one change."
        )
    return entry
