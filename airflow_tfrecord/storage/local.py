"""Files on a local or mounted disk."""

import ctypes
import errno
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BufferedWriter
from pathlib import Path

from airflow_tfrecord.errors import StorageError, StorageUnavailableError
from airflow_tfrecord.storage.identities import digest_in, digest_of, may_be_copies, stamp_in, stamp_of
from airflow_tfrecord.storage.store import BROKEN_LINK, CHUNK_BYTES, FileInfo, NotFoundError, Store

_PERMANENT = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ELOOP)
_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EXDEV)

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class LocalStore(Store):
    """Writes under a temporary name and renames. Unlike a bucket, it can also rename a folder."""

    def stat(self, url: str) -> FileInfo | None:
        with _named(url), suppress(FileNotFoundError, NotADirectoryError):
            found = os.stat(url)
            if stat.S_ISREG(found.st_mode):
                return _info(url, found)
        return None

    def children(self, url: str) -> tuple[list[FileInfo], list[str]]:
        files, folders = [], []
        with _named(url), suppress(FileNotFoundError, NotADirectoryError), os.scandir(url) as entries:
            for entry in entries:
                if entry.is_dir():
                    folders.append(entry.path)
                elif entry.is_file():
                    with suppress(FileNotFoundError):
                        files.append(_info(entry.path, entry.stat()))
                elif entry.is_symlink():
                    # Listed, so that reading it fails instead of its rows going missing in silence.
                    files.append(FileInfo(entry.path, 1, BROKEN_LINK))
        return files, folders

    def walk(self, url: str, hidden: Callable[[str], bool] | None = None) -> Iterator[FileInfo]:
        def is_shown(path: str) -> bool:
            return not (hidden and hidden(os.path.basename(path)))

        files, folders = self.children(url)
        yield from (file for file in files if is_shown(file.url))
        for folder in filter(is_shown, folders):
            if os.path.islink(folder) and Path(url).resolve().is_relative_to(Path(folder).resolve()):
                raise StorageError(f"{folder} links to a folder that holds it, so its files never end.")
            yield from self.walk(folder, hidden)

    def read(self, url: str, start: int = 0, stop: int | None = None, identity: str | None = None) -> bytes:
        with _named(url), open(url, "rb") as file:
            file.seek(start)
            data = file.read(-1 if stop is None else stop - start)
            if identity is not None and not _is_still(url, stamp_of(os.fstat(file.fileno())), identity):
                raise NotFoundError(url)
            return data

    def write(self, url: str, chunks: Iterable[bytes]) -> str:
        with _draft(url) as draft:
            _fill(draft, url, chunks)
            return _put_in_place(draft, url)

    def write_through(self, url: str, chunks: Iterable[bytes]) -> str:
        with _draft(url) as draft:
            _fill(draft, url, chunks, _write_out)
            return _put_in_place(draft, url)

    def is_unchanged(self, file: FileInfo, written_as: str | None) -> bool:
        # A smaller file may not have reached the disk, and a power cut can leave its identity as it was.
        return file.size > CHUNK_BYTES and file.identity == written_as

    def create_through(self, url: str, data: bytes) -> bool:
        is_created = self._create(url, data, _write_synced)
        with _named(url):
            # The folders may be new as well.
            for folder in Path(url).parents[:3]:
                _sync(str(folder))
        return is_created

    def create(self, url: str, data: bytes) -> bool:
        return self._create(url, data, BufferedWriter.writelines)

    def _create(
        self, url: str, data: bytes, write: Callable[[BufferedWriter, Iterable[bytes]], None]
    ) -> bool:
        with _draft(url) as draft:
            _fill(draft, url, [data], write)
            with _named(url), suppress(FileExistsError):
                _link(draft, url)
        return self.read(url) == data

    def copy(self, source: FileInfo, url: str) -> None:
        with _draft(url) as draft, _named(url):
            try:
                _link(source.url, draft)
            except FileNotFoundError:
                raise NotFoundError(source.url) from None
            # A copy is about to be published, so it has to outlast a power cut.
            _sync(draft)
            os.replace(draft, url)

    def delete(self, url: str, identity: str | None = None) -> None:
        with _named(url), suppress(FileNotFoundError):
            if identity is None or stamp_of(os.stat(url)) == identity:
                os.unlink(url)

    def delete_folder(self, url: str) -> None:
        """Delete a folder and all that is in it, without following links."""
        shutil.rmtree(url, ignore_errors=True)

    def rename_folder(self, source: str, url: str) -> bool:
        """Rename a folder in one step, unless it is gone or a folder with files has the new name."""
        with _named(url):
            try:
                _sync(source)
                os.makedirs(os.path.dirname(url), exist_ok=True)
                os.rename(source, url)
                _sync(os.path.dirname(url))
            except OSError as error:
                if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                    return False
                raise
        return True

    def swap_folders(self, one: str, other: str) -> bool:
        """Swap two folders' names in one step, if the system can. Python has no call for it."""
        rename = getattr(ctypes.CDLL(None), "renameat2", None)
        with _named(other):
            _sync(one)
            if not rename or rename(
                _AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE
            ):
                return False
            _sync(os.path.dirname(other))
        return True


def broken_link_in(url: str) -> str | None:
    """Return the part of a path that is a link to nothing, if there is one."""
    parts = (Path(url), *Path(url).parents)
    return next((str(part) for part in parts if os.path.islink(part) and not os.path.exists(part)), None)


@lru_cache(1024)
def _digest(url: str, identity: str) -> str:
    starts = range(0, os.path.getsize(url), CHUNK_BYTES)
    return digest_of(LocalStore().read(url, start, start + CHUNK_BYTES, identity) for start in starts)


def _is_still(url: str, now: str, pinned: str) -> bool:
    if now == stamp_in(pinned):
        return True
    digest = digest_in(pinned)
    return bool(digest) and may_be_copies(now, pinned) and _digest(url, now) == digest


def _info(url: str, found: os.stat_result) -> FileInfo:
    return FileInfo(url, found.st_size, stamp_of(found), found.st_mtime)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some file systems cannot sync a folder.
        if error.errno != errno.EINVAL:
            raise
    finally:
        os.close(descriptor)


def _link(source: str, url: str) -> None:
    try:
        os.link(source, url)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        # SMB shares and most FUSE mounts have no hard links, and none crosses file systems.
        with open(source, "rb") as original, open(url, "xb") as copy:
            shutil.copyfileobj(original, copy)


def _fill(
    draft: str,
    url: str,
    chunks: Iterable[bytes],
    write: Callable[[BufferedWriter, Iterable[bytes]], None] = BufferedWriter.writelines,
) -> None:
    with _named(url), open(draft, "wb") as file:
        write(file, chunks)


def _write_synced(file: BufferedWriter, chunks: Iterable[bytes]) -> None:
    file.writelines(chunks)
    file.flush()
    os.fsync(file.fileno())


def _write_out(file: BufferedWriter, chunks: Iterable[bytes]) -> None:
    """Keep the disk busy while the next chunks are made, and wait for it only at the end of a large file."""
    with ThreadPoolExecutor(1) as background:
        advice: Future[None] | None = None
        for chunk in chunks:
            passes_a_mark = file.tell() % CHUNK_BYTES + file.write(chunk) >= CHUNK_BYTES
            if passes_a_mark and hasattr(os, "posix_fadvise") and (advice is None or advice.done()):
                # Linux starts to write out what is new, and frees the memory of what it has written.
                advice = background.submit(os.posix_fadvise, file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if file.tell() > CHUNK_BYTES:
            file.flush()
            os.fsync(file.fileno())


def _put_in_place(draft: str, url: str) -> str:
    with _named(url):
        os.replace(draft, url)
        return stamp_of(os.stat(url))


@contextmanager
def _draft(url: str) -> Iterator[str]:
    folder = os.path.dirname(url)
    with _named(url):
        try:
            os.makedirs(folder, exist_ok=True)
        except (FileNotFoundError, FileExistsError):
            if link := broken_link_in(folder):
                raise StorageError(f"{link} is a broken link: {os.readlink(link)} does not exist.") from None
            raise
    draft = os.path.join(folder, f".{secrets.token_hex(8)}.draft")
    try:
        yield draft
    finally:
        # On a read-only mount this fails too, and must not hide why the write did.
        with suppress(OSError):
            os.unlink(draft)


@contextmanager
def _named(url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise NotFoundError(url) from None
    except OSError as error:
        kind = StorageError if error.errno in _PERMANENT else StorageUnavailableError
        raise kind(f"{url}: {error.strerror or error}.") from error
