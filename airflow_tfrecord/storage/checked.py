"""Files whose damage is noticed: streams with a checksum, and JSON documents with a format version."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import google_crc32c
import msgspec
import xxhash

from airflow_tfrecord.errors import InvalidSpecError, StagingError
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

T = TypeVar("T")

FORMAT = 1


class Stored(msgspec.Struct, frozen=True, omit_defaults=True):
    """What was written to a file."""

    name: str
    size: int
    crc32c: int
    identity: str | None = msgspec.field(default=None, name="stamp")

    def is_untouched_in(self, folder: Location) -> bool:
        """Tell whether the file of this name in ``folder`` still has the identity that writing it gave."""
        file = (folder / self.name).stat()
        return file is not None and file.identity == self.identity

    def is_intact_in(self, folder: Location, *, through: bool = False) -> bool:
        """
        Tell whether the file of this name in ``folder`` holds what was written.

        :param through: Whether it was written through, so that the store may vouch for it without reading it.
        """
        file = (folder / self.name).stat()
        if file and through and folder.store.is_unchanged(file, self.identity):
            return True
        try:
            return bool(
                file and file.size == self.size and folder.store.holds(file, self.crc32c, self.identity)
            )
        except NotFoundError:
            return False


def write_checked(folder: Location, name: str, chunks: Iterable[bytes], *, through: bool = False) -> Stored:
    """Write a stream, and note its size and checksum on the way."""
    size = crc32c = 0

    def counted() -> Iterator[bytes]:
        nonlocal size, crc32c
        for chunk in chunks:
            size += len(chunk)
            crc32c = google_crc32c.extend(crc32c, chunk)
            yield chunk

    write = folder.store.write_through if through else folder.store.write
    identity = write((folder / name).url, counted())
    return Stored(name, size, crc32c, identity)


def read_checked(folder: Location, file: Stored, stage: str, fetched: bytes | None = None) -> bytes:
    """Read a staged file whole, unless it was ``fetched``, or say which ``stage`` has to make it again."""
    with suppress(NotFoundError):
        data = fetched or (folder / file.name).read()
        if len(data) == file.size and google_crc32c.value(data) == file.crc32c:
            return data
    raise StagingError(f"The staged file {folder / file.name} is gone or damaged.", stage)


def checksum_of(name: str, chunks: Iterable[bytes]) -> Stored:
    """Describe the file that a stream would make."""
    size = crc32c = 0
    for chunk in chunks:
        size, crc32c = size + len(chunk), google_crc32c.extend(crc32c, chunk)
    return Stored(name, size, crc32c)


def content_hash(*parts: Any) -> str:
    """Name plain data by its content alone. Stored formats hold such names, so they never change."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(parts, order="deterministic"))


def check_format(found: object, what: str) -> None:
    """Refuse what a later release wrote in a format that this one does not know."""
    if found != FORMAT:
        raise InvalidSpecError(
            f"{what} has format {found!r}, and this release reads format {FORMAT}. Upgrade airflow-tfrecord."
        )


class _Envelope(msgspec.Struct):
    format: int
    crc32c: int
    content: msgspec.Raw


def seal(content: object) -> bytes:
    """Turn a staged document into JSON, with the format version and a checksum."""
    body = msgspec.json.encode(content)
    return msgspec.json.encode(_Envelope(FORMAT, google_crc32c.value(body), msgspec.Raw(body)))


def read_sealed(location: Location, kind: type[T]) -> T | None:
    """Read a staged document, or return None if it is gone or damaged."""
    try:
        envelope = msgspec.json.decode(location.read(), type=_Envelope)
    except (NotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    check_format(envelope.format, location.url)
    body = bytes(envelope.content)
    # Staged work in a shape that this release does not know is done again, like any that is damaged.
    with suppress(msgspec.ValidationError):
        if google_crc32c.value(body) == envelope.crc32c:
            return msgspec.json.decode(body, type=kind)
    return None
