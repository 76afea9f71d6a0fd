"""The interface that every kind of storage offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import google_crc32c

from airflow_tfrecord.errors import StorageError

CHUNK_BYTES = 8 << 20
REQUESTS_AT_ONCE = 16
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
# The identity of a link to nothing.
BROKEN_LINK = "broken link"


class NotFoundError(StorageError):
    """The file is not there, or is no longer the one whose identity was given."""

    # Another try of the same task may have replaced or cleared it.
    retryable = True

    def __init__(self, url: str) -> None:
        super().__init__(url)

    def __str__(self) -> str:
        return f"{self.args[0]} does not exist, or has changed."


class FileInfo(NamedTuple):
    """A file as it was seen. Its ``identity`` changes with its content. ``modified`` is a Unix time."""

    url: str
    size: int
    identity: str
    modified: float = 0.0


class Store(ABC):
    """Files addressed by URL. A file appears whole or not at all, and folders need no making."""

    @abstractmethod
    def stat(self, url: str) -> FileInfo | None:
        """Describe the file, or return None if no file has this name."""

    @abstractmethod
    def children(self, url: str) -> tuple[list[FileInfo], list[str]]:
        """List the files, and the URLs of the folders, that lie directly in a folder."""

    @abstractmethod
    def walk(self, url: str, hidden: Callable[[str], bool] | None = None) -> Iterator[FileInfo]:
        """List a folder's files at any depth, in no given order, but for ``hidden`` files and folders."""

    @abstractmethod
    def read(self, url: str, start: int = 0, stop: int | None = None, identity: str | None = None) -> bytes:
        """Read a range of bytes, which may end past the file's end. The file must have any ``identity``."""

    @abstractmethod
    def write(self, url: str, chunks: Iterable[bytes]) -> str:
        """Create or replace a file from a stream, and return its identity."""

    @abstractmethod
    def create(self, url: str, data: bytes) -> bool:
        """Create a small file unless it exists, and tell whether it now holds ``data``."""

    @abstractmethod
    def copy(self, source: FileInfo, url: str) -> None:
        """Copy a file within the store, without passing its bytes through this process."""

    @abstractmethod
    def delete(self, url: str, identity: str | None = None) -> None:
        """Delete a file if it is there and, with ``identity``, has not changed."""

    def folder_names(self, url: str) -> list[str]:
        """Name the folders in a folder, in order, if they could be datasets, configs or versions."""
        return shown_names(self.children(url)[1])

    def write_through(self, url: str, chunks: Iterable[bytes]) -> str:
        """Write a file that will not be read soon. One above ``CHUNK_BYTES`` then outlasts a power cut."""
        return self.write(url, chunks)

    def create_through(self, url: str, data: bytes) -> bool:
        """Do as ``create``, for a file that has to outlast a power cut."""
        return self.create(url, data)

    def is_unchanged(self, file: FileInfo, written_as: str | None) -> bool:
        """Tell whether the identity that ``write_through`` returned is enough to vouch for a file."""
        return False

    def content_encoding(self, url: str) -> str:
        """Return the ``Content-Encoding`` that a file was stored with, if any."""
        return ""

    def holds(self, file: FileInfo, crc32c: int, written_as: str | None) -> bool:
        """Tell whether a file has this checksum. ``written_as`` is the identity that writing it returned."""
        found = 0
        for start in range(0, file.size, CHUNK_BYTES):
            found = google_crc32c.extend(found, self.read(file.url, start, start + CHUNK_BYTES))
        return found == crc32c


def shown_names(urls: Iterable[str]) -> list[str]:
    """Return the last parts of some URLs in order, but none that sorts before the digits, as a dot does."""
    return sorted(name for url in urls if (name := url.rpartition("/")[2]) >= "0")


def in_parts(chunks: Iterable[bytes], size: int, double_every: int = 0) -> Iterator[bytes]:
    """Recut a stream into parts of one size, or of a growing one. Only the last is shorter."""
    pending, count = bytearray(), 0
    for chunk in chunks:
        pending += memoryview(chunk)
        while len(pending) >= size:
            yield bytes(pending[:size])
            del pending[:size]
            count += 1
            size *= 2 if double_every and count % double_every == 0 else 1
    if pending:
        yield bytes(pending)
