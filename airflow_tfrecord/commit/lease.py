"""
The lease: the right to write to one version in a bucket, which has no locks.

A lease is an object that only one publisher can create. Its holder shows that it is alive by rewriting a
heartbeat. Another publisher that sees no beat for ``LEASE_SECONDS``, by its own clock, takes the lease away.
As the holder may only be paused, it first deletes the files that the holder copies from, so that the holder
can neither finish nor copy over what is published next.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import msgspec

from airflow_tfrecord.errors import StorageError, StorageUnavailableError
from airflow_tfrecord.staging.names import Staging, heartbeat_of
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location

log = logging.getLogger(__name__)

LEASE_SECONDS = 30.0
# A live holder may be copying a very large version.
LONGEST_WAIT_SECONDS = 6 * 3600.0
# GCS takes at most one write a second to an object.
_BEATS_PER_LEASE = 6


class _Holder(msgspec.Struct, frozen=True):
    """A publisher's own folder within the staging root and, if it is there too, its build's."""

    attempt: str
    build: str


@dataclass(frozen=True)
class Lease:
    """A lease that this process holds. Whoever takes it away deletes ``folder``."""

    location: Location
    holder: _Holder
    folder: Location

    def check(self) -> None:
        """Raise if the lease was taken away."""
        if read_sealed(self.location, _Holder) != self.holder:
            raise StorageUnavailableError(
                f"This publisher stalled, and another one took {self.location} over."
            )


@contextmanager
def leased(staging: Staging, staged: Location) -> Iterator[Lease]:
    """Wait for the lease on a version or an export, and hold it to copy from ``staged``."""
    build = staging.root.relative(staged.url) if staged.url.startswith(f"{staging.root}/") else ""
    folder = staging.new_publisher()
    holder = _Holder(folder.name, build)
    lease = Lease(staging.lease, holder, folder)
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while not lease.location.create(seal(holder)):
        _outwait(lease.location, holder, deadline)
    stop = threading.Event()
    heart = threading.Thread(target=_beat, args=(heartbeat_of(folder), stop), daemon=True)
    heart.start()
    try:
        yield lease
    finally:
        stop.set()
        heart.join()
        _release(lease)


def _beat(heartbeat: Location, stop: threading.Event) -> None:
    while not stop.wait(LEASE_SECONDS / _BEATS_PER_LEASE):
        with suppress(StorageError):
            heartbeat.write([secrets.token_bytes(8)])


def _release(lease: Lease) -> None:
    lease.folder.delete_folder()
    file = lease.location.stat()
    if file and read_sealed(lease.location, _Holder) == lease.holder:
        lease.location.delete(file.identity)


def _outwait(location: Location, waiter: _Holder, deadline: float) -> None:
    """Return once the present lease is gone: given up by its holder, or taken from a silent one."""
    root, file, holder = location.parent, location.stat(), read_sealed(location, _Holder)
    log.info("Waiting for another publisher, which holds %s", location)
    last_beat, heard = None, time.monotonic()
    while True:
        if time.monotonic() > deadline:
            raise StorageUnavailableError(
                f"Other publishers have held {location} for {LONGEST_WAIT_SECONDS:.0f} s."
            )
        time.sleep(LEASE_SECONDS / 30)
        if not file or location.stat() != file:
            return
        if holder and (beat := heartbeat_of(root / holder.attempt).stat()) != last_beat:
            last_beat, heard = beat, time.monotonic()
        if time.monotonic() - heard > LEASE_SECONDS:
            log.info("Taking over from a publisher that has been silent for %.0f s", LEASE_SECONDS)
            if holder:
                (root / holder.attempt).delete_folder()
                if holder.build and holder.build != waiter.build:
                    (root / holder.build).delete_folder()
            location.delete(file.identity)
            return
