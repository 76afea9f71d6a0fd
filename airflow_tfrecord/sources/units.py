"""The input as it was pinned: its files, and the units that workers read."""

import re
from typing import Any, NamedTuple

import msgspec

from airflow_tfrecord.errors import InputChangedError
from airflow_tfrecord.schema.privacy import PRIVATE, is_hidden
from airflow_tfrecord.storage.checked import Stored
from airflow_tfrecord.storage.location import Location

# The identity of a file that the input names, and that is not there.
ABSENT = "absent"
# Among the rows of several units, a row's number is its unit's index times this, plus its number within it.
ROWS_OF_A_UNIT = 1 << 36
_PARTITION = re.compile(r"([^/=]+)=[^/]*/")


class InputFile(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A file as it was when the build began, named relative to its source's root."""

    name: str
    size: int
    identity: str


class Found(NamedTuple):
    """The files at a path, named from its ``root``, and notes on those that are passed over."""

    root: Location
    files: list[InputFile]
    notes: list[str]


class Numbering(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """
    Where a unit's rows stand among all others.

    :param first_row: What their numbers count from within their file or call.
    :param position: What they count from within the whole source.
    :param part: Which of several concatenated sources they belong to, unless that is the first.
    :param split: Their split, if they were divided before a step made or chose them.
    :param copy: What sets their keys apart, if they are repeats of other rows.
    :param after_steps: Whether a step may have moved them, so that their numbers are not the input's.
    """

    first_row: int = 0
    position: int = 0
    part: str = ""
    split: str = ""
    copy: str = ""
    after_steps: bool = False


class Unit(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    A part of the input that one worker reads: a range of a file, some whole files, or one call.

    :param name: The file or the call. Units with one name continue each other.
    :param size: About how many bytes it holds, or None if that cannot be known.
    :param start: With ``stop`` and ``detail``, whatever its source needs to find it.
    :param is_unordered: Whether its rows come in any order, so that only a key says which is meant.
    :param dividing_cost: For a large file that is yet to be divided, about how many bytes that reads.
    :param spool: Where the scan has kept its rows, if they are not to be read from the source again.
    :param spool_row: Where its rows start in that file, if it shares it with other units.
    :param content: The bytes of its small file, or of its file in the spool, if they were fetched ahead.
    """

    name: str
    size: int | None = None
    root: Location | None = None
    files: tuple[InputFile, ...] = ()
    row_per_file: bool = False
    start: int = 0
    stop: int | None = None
    detail: Any = None
    is_unordered: bool = False
    dividing_cost: int = 0
    spool: Stored | None = None
    spool_row: int | None = None
    num_rows: int = 0
    numbering: Numbering = Numbering()
    content: bytes | None = None

    def renumbered(self, **changes: Any) -> "Unit":
        return msgspec.structs.replace(self, numbering=msgspec.structs.replace(self.numbering, **changes))

    @property
    def path(self) -> str:
        return str(self.root / self.name) if self.root else self.name

    @property
    def folder(self) -> Location:
        """Where the paths in its rows start from."""
        return (self.root / self.name).parent if self.root else Location.parse(".")

    def place(self, row: int, *, relative: bool = False) -> str:
        """Say where one of its rows is."""
        is_file = self.row_per_file and not self.numbering.after_steps
        name = self.files[row].name if is_file else self.name
        name = _PARTITION.sub(
            lambda found: f"{found[1]}={PRIVATE}/" if is_hidden(found[1]) else found[0], name
        )
        file = str(self.root / name) if self.root and not relative else name
        if is_file:
            return file
        if self.is_unordered:
            return f"A row of {file}"
        after = " after the steps" * self.numbering.after_steps
        return f"{file}, row {self.numbering.first_row + row + 1}{after}"


def input_changed(url: str) -> InputChangedError:
    """Say that an input file is not the one that was pinned."""
    hint = " On several machines, it needs the same content and modification time on each."
    return InputChangedError(
        f"The input {url} was changed or removed in the middle of the build.{hint * url.startswith('/')}"
    )
