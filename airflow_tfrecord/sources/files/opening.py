"""Opening a unit's file as it was pinned: its range, unpacked, and as UTF-8."""

import codecs
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import pyarrow as pa
from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.records.signatures import SIGNATURE_BYTES, described
from airflow_tfrecord.sources.files.finding import is_litter
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.storage.reader import RangedReader

_BUFFER_BYTES = 1 << 20
_CODECS = {name: name for name in ("gzip", "zstd", "bz2", "xz", "lz4", "zip")}
_CODECS |= {"gz": "gzip", "zst": "zstd", "lzma": "xz"}


def open_file(unit: Unit, stop: int | None = None, *, as_stored: bool = False) -> RangedReader:
    """Open the unit's file, as if it ended at ``stop``."""
    assert unit.root is not None
    file = unit.files[0]
    size = file.size if stop is None else stop
    return RangedReader(unit.root / file.name, size, file.identity, unit.content, as_stored=as_stored)


@contextmanager
def reading_as(format_name: str, unit: Unit) -> Iterator[None]:
    """Turn a library's errors into ones that name the file, and its true format if it has another."""
    try:
        yield
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        what = described(open_file(unit).read(SIGNATURE_BYTES))
        reason = f"it is {what}." if what and format_name not in what else str(error).strip()
        raise BadInputError(f"{unit.path} cannot be read as {format_name}: {reason}") from None


def codec_of(name: str) -> str | None:
    """Tell from its name how a file is compressed."""
    return _CODECS.get(name.rpartition(".")[2].lower())


@contextmanager
def open_range(unit: Unit, codec: str | None) -> Iterator[IO[bytes]]:
    """Open the unit's range of bytes, and unpack it."""
    raw = open_file(unit, unit.stop, as_stored=codec == "gzip")
    raw.seek(unit.start)
    stream: IO[bytes] = io.BufferedReader(raw, _BUFFER_BYTES)
    try:
        with ExitStack() as stack:
            if codec == "zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(_only_member(archive, unit)))
            elif codec == "xz":
                stream = stack.enter_context(lzma.open(stream))
            elif codec:
                stream = io.BufferedReader(pa.CompressedInputStream(stream, codec), _BUFFER_BYTES)
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        # The storage raises errors of its own, so these come from unpacking.
        raise BadInputError(f"{unit.path} is cut off, damaged or not {codec}: {error}.") from None


@contextmanager
def open_text(unit: Unit, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    """Open a unit as text, with its line ends as they are."""
    # Only at the start of a file is a byte order mark not part of the text.
    default = "utf-8" if unit.start else "utf-8-sig"
    try:
        with open_range(unit, codec_of(unit.name)) as stream:
            yield io.TextIOWrapper(stream, default if is_utf8(encoding) else encoding, newline="")
    except UnicodeError as error:
        raise not_text(unit, encoding, str(error)) from None


def not_text(unit: Unit, encoding: str | None, detail: str) -> BadInputError:
    """Say that a file is not in the encoding that it was read with, or what it is if it is no text at all."""
    with open_range(replace(unit, start=0), codec_of(unit.name)) as stream:
        what = described(stream.read(SIGNATURE_BYTES))
    if what:
        mend = (
            "End its name in that format's suffix"
            if "compressed" in what
            else "Convert it, or use its own source"
        )
        return BadInputError(f"{unit.path} is {what}, and not text. {mend}.")
    return BadInputError(
        f"{unit.path} is not {encoding or 'UTF-8'} text ({detail}). "
        'Set the source\'s encoding, such as "cp1252" or "utf-16".'
    )


def is_utf8(encoding: str | None) -> bool:
    """Tell whether an encoding is UTF-8, in which a file can be divided at any line break."""
    try:
        return codecs.lookup(encoding or "utf-8").name in ("utf-8", "utf-8-sig")
    except LookupError:
        raise InvalidSpecError(f'The encoding "{encoding}" is unknown. Use one such as "cp1252".') from None


def _only_member(archive: zipfile.ZipFile, unit: Unit) -> zipfile.ZipInfo:
    members = [
        m for m in archive.infolist() if not m.is_dir() and not any(map(is_litter, m.filename.split("/")))
    ]
    if len(members) != 1:
        raise BadInputError(f"{unit.path} holds {len(members)} files, not one. Unpack it first.")
    if members[0].flag_bits & 1:
        raise BadInputError(f"{unit.path} is encrypted. Unpack it first.")
    return members[0]
