"""Interrupting a build at one of its writes to storage."""

import errno
import os
import threading
from contextlib import contextmanager

import pytest

_STREAMS = ("write", "write_through")
_WRITES = (*_STREAMS, "create", "create_through", "copy", "delete", "delete_folder", "rename_folder")
_READS = ("stat", "children", "read")
# The process dies before the write, in the middle of it or just after it. Or the write fails, the process
# lives, and it may tidy up.
KINDS = ("dies before", "dies during", "dies after", "is full")


class Died(BaseException):
    """Stands for SIGKILL: from then on, nothing that the process tries reaches the storage."""


class Interruption:
    def __init__(self, when, kind):
        self.when, self.kind = when, kind
        self.writes = 0
        self.has_struck = False
        self._lock = threading.Lock()

    def wrap(self, name, method):
        def wrapped(store, *arguments):
            with self._lock:
                if self.has_struck and self.kind != "is full":
                    raise Died
                url = arguments[1] if name in ("copy", "rename_folder") else arguments[0]
                is_write = name in _WRITES and not url.endswith("heartbeat")
                strikes = is_write and not self.has_struck and self.when(self.writes, name, url)
                self.writes += is_write
                self.has_struck |= strikes
            return self._strike(name, method, store, arguments) if strikes else method(store, *arguments)

        return wrapped

    def _strike(self, name, method, store, arguments):
        error = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) if self.kind == "is full" else Died()
        if name in _STREAMS and self.kind in ("dies during", "is full"):

            def half():
                for chunk in arguments[1]:
                    yield chunk[: len(chunk) // 2]
                    break
                raise error

            method(store, arguments[0], half())
        elif self.kind == "dies after":
            method(store, *arguments)
        raise error


@contextmanager
def interrupted(root, when, kind="dies before"):
    """Strike at the first write for which `when(index, method, url)` holds, and swallow what that raises."""
    from airflow_tfrecord.errors import StorageUnavailableError

    interruption, store = Interruption(when, kind), type(root.store)
    with pytest.MonkeyPatch.context() as patch:
        for name in (*_WRITES, *_READS):
            # A bucket's write_through only calls its write, and likewise create_through.
            if hasattr(store, name) and (root.is_local or not name.endswith("_through")):
                patch.setattr(store, name, interruption.wrap(name, getattr(store, name)))
        try:
            yield interruption
        except (Died, OSError, StorageUnavailableError):
            assert interruption.has_struck
