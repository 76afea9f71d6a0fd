"""A file object over ranged reads."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.scratch import scratch_folder
from airflow_tfrecord.storage.store import CHUNK_BYTES


class RangedReader(io.RawIOBase):
    """
    Reads one version of a file. If the file changes meanwhile, the next read raises NotFoundError.

    :param content: All of the file, if it was fetched already.
    :param as_stored: Whether an object with a ``Content-Encoding`` is welcome, as its reader knows gzip.
    """

    def __init__(
        self,
        location: Location,
        size: int,
        identity: str | None = None,
        content: bytes | None = None,
        *,
        as_stored: bool = True,
    ) -> None:
        self._read = partial(location.store.read, location.url) if as_stored else location.read
        self._content = content
        self._location = location
        self._size = size
        self._identity = identity
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        stop = self._size if size < 0 else min(self._size, self._position + size)
        if self._content is None and stop > self._position:
            data = self._read(self._position, stop, self._identity)
        else:
            data = (self._content or b"")[self._position : stop]
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def chunks(self) -> Iterator[bytes]:
        """Yield the rest of the file."""
        return iter(lambda: self.read(CHUNK_BYTES), b"")

    @contextmanager
    def on_disk(self) -> Iterator[str]:
        """Yield a local path for a library that needs one: the file's own, or that of a copy."""
        if self._location.is_local:
            yield self._location.url
            return
        with scratch_folder() as folder:
            with (folder / "copy").open("wb") as copy:
                copy.writelines(self.chunks())
            yield str(folder / "copy")
