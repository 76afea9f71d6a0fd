"""A file or folder on any store."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import msgspec

from airflow_tfrecord.errors import BadInputError, InvalidSpecError, StorageError
from airflow_tfrecord.storage import access
from airflow_tfrecord.storage.store import REQUESTS_AT_ONCE

if TYPE_CHECKING:
    from airflow_tfrecord.storage.store import FileInfo, Store

T = TypeVar("T")
R = TypeVar("R")

_GZIP_START, _GZIP_SUFFIXES = b"\x1f\x8b\x08", (".gz", ".gzip", ".tgz")


class ContentEncodingError(BadInputError):
    """An object is stored compressed, under a name that does not say so."""


class Location(msgspec.Struct, frozen=True, omit_defaults=True):
    """An absolute path or URL, and the id of the Connection that reaches it. It holds no secret."""

    url: str
    conn_id: str | None = None

    @classmethod
    def parse(cls, path: str | os.PathLike[str], conn_id: str | None = None) -> Location:
        """Read a path as users write it, also in the form ``gs://conn_id@bucket/key``."""
        text = re.sub(r"^file://([^/]*@)?", "", str(path))
        match = re.fullmatch(r"(\w+)://(?:([^/]*)@)?([^/]*)(.*)", text, re.DOTALL)
        if match is None:
            return cls(_absolute(os.path.expanduser(text)))
        scheme, user, bucket, key = match.groups()
        if user and ":" in user:
            raise InvalidSpecError(f"The URL of {bucket} holds a password. Use conn_id instead.")
        if scheme not in ("gs", "s3") or not bucket:
            raise InvalidSpecError(
                f"{scheme}://{bucket} is not a local path, a gs://bucket URL or an s3://bucket URL."
            )
        if "//" in key.rstrip("/"):
            raise InvalidSpecError(
                f"{scheme}://{bucket}{key} has an empty folder name. In a bucket, two slashes are not one."
            )
        return cls(f"{scheme}://{bucket}{key.rstrip('/')}", conn_id or user or None)

    def __truediv__(self, name: str) -> Location:
        return self.at(f"{self.url.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.url

    def at(self, url: str) -> Location:
        """Return another place that the same Connection reaches."""
        return Location(url, self.conn_id)

    def beside(self, path: str | os.PathLike[str]) -> Location:
        """Read another path of the user's. On the same kind of store, it shares this one's Connection."""
        other = Location.parse(path)
        return self.at(other.url) if not other.conn_id and other.url[:2] == self.url[:2] else other

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return self.at(self.url.rpartition("/")[0] or "/")

    @property
    def is_local(self) -> bool:
        return self.url.startswith("/")

    @property
    def store(self) -> Store:
        return _store("" if self.is_local else self.url[:2], access.usable(self.conn_id), os.getpid())

    def relative(self, url: str) -> str:
        """Return the name of a file in this folder, with the folders between them."""
        return url[len(self.url.rstrip("/")) + 1 :]

    def stat(self) -> FileInfo | None:
        return self.store.stat(self.url)

    def files(self) -> dict[str, FileInfo]:
        """List the files that lie directly in this folder, by name."""
        return {self.relative(file.url): file for file in self.store.children(self.url)[0]}

    def folder_names(self) -> list[str]:
        return self.store.folder_names(self.url)

    def has_files(self) -> bool:
        """Tell whether a file lies in this folder at any depth. Some stores go on listing an emptied one."""
        return next(self.store.walk(self.url), None) is not None

    def read(self, start: int = 0, stop: int | None = None, identity: str | None = None) -> bytes:
        """Read a range, but not of an object whose stored bytes are not the file that was uploaded."""
        data = self.store.read(self.url, start, stop, identity)
        may_be_encoded = (
            not start and data.startswith(_GZIP_START) and not self.url.lower().endswith(_GZIP_SUFFIXES)
        )
        if may_be_encoded and "gzip" in self.store.content_encoding(self.url):
            raise ContentEncodingError(
                f'{self} is stored with "Content-Encoding: gzip", so it cannot be read in ranges. Upload it '
                "again without that or, if it is CSV, JSON, text or tar, end its name in .gz."
            )
        return data

    def write(self, chunks: Iterable[bytes]) -> str:
        return self.store.write(self.url, chunks)

    def create(self, data: bytes) -> bool:
        return self.store.create(self.url, data)

    def delete(self, identity: str | None = None) -> None:
        self.store.delete(self.url, identity)

    def delete_folder(self) -> None:
        """Delete this folder and all that is in it."""
        from airflow_tfrecord.storage.local import LocalStore

        store = self.store
        if isinstance(store, LocalStore):
            store.delete_folder(self.url)
        else:
            self.each(lambda file: store.delete(file.url), store.walk(self.url))

    def delete_if_empty(self) -> None:
        """Delete this folder if nothing is in it. In a bucket, it is then gone already."""
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.url)

    def each(self, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Make a request for each item: several at once to a bucket, where most of the time is waiting."""
        if self.is_local:
            return list(map(request, items))
        results: list[R] = []
        rest = iter(items)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            # A pending request takes more memory than its result.
            while some := list(islice(rest, 64 * REQUESTS_AT_ONCE)):
                results += pool.map(request, some)
        return results

    def ahead(self, request: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield what ``each`` returns, while the next few requests are under way."""
        if self.is_local:
            yield from map(request, items)
            return
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            pending: deque[Future[R]] = deque()
            for item in items:
                pending.append(pool.submit(request, item))
                if len(pending) > REQUESTS_AT_ONCE:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def stat_all(files: Sequence[Location]) -> list[FileInfo | None]:
    """Describe files of one store. In a bucket, one listing tells of many."""
    if not files or files[0].is_local or len(files) <= REQUESTS_AT_ONCE:
        return files[0].each(Location.stat, files) if files else []
    folder = files[0].parent
    for file in files:
        while not file.url.startswith(f"{folder.url}/") and folder.url.count("/") >= 2:
            folder = folder.parent
    # The folder may hold far more than these, so the listing is given up before it costs as much as asking.
    listed = {}
    if folder.url.count("/") >= 2:
        with suppress(StorageError):
            listed = {file.url: file for file in islice(folder.store.walk(folder.url), 64 * len(files))}
    rest = [file for file in files if file.url not in listed]
    asked = dict(zip(rest, folder.each(Location.stat, rest), strict=True))
    return [listed.get(file.url) or asked[file] for file in files]


def _absolute(path: str) -> str:
    """Keep links as they are written, but go up from where one leads, as the system does."""
    whole = "/" if os.path.isabs(path) else os.getcwd()
    for name in path.split("/"):
        if name == ".." and os.path.islink(whole):
            whole = os.path.realpath(whole)
        whole = os.path.normpath(os.path.join(whole, name))
    return whole


@cache
def _store(scheme: str, conn_id: str | None, pid: int) -> Store:
    """Keep one client for each Connection. ``pid`` stops a forked process from sharing its sockets."""
    if scheme == "gs":
        from airflow_tfrecord.storage.gcs import GCSStore

        return GCSStore(conn_id)
    if scheme == "s3":
        from airflow_tfrecord.storage.s3 import S3Store

        return S3Store(conn_id)
    from airflow_tfrecord.storage.local import LocalStore

    return LocalStore()
