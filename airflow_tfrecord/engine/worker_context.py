"""What a worker does around each piece of work. On a cluster, only the storage links it to its launcher."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import msgspec

from airflow_tfrecord import errors
from airflow_tfrecord.engine.reporting import Failed, report
from airflow_tfrecord.errors import DatasetError, InvalidSpecError, StorageError, WorkerError
from airflow_tfrecord.schema.privacy import hiding
from airflow_tfrecord.storage import access, fingerprint
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location

# A worker that cannot use the storage can say so only through its runner, whose report is searched for this.
UNFIT = "The cluster cannot run this build: "


class _Failure(msgspec.Struct, frozen=True):
    kind: str
    message: str
    details: dict[str, str | bool]


@dataclass(frozen=True)
class WorkerContext:
    """
    The storage of a build's jobs.

    :param name: Names the dataset and its version, for people.
    :param folder: Where notes on jobs are kept, or None if the workers can talk to the launcher.
    :param places: Other folders that the workers need.
    :param release: This package in the launcher.
    :param libraries: Those of the launcher, if the workers fill a cache, whose entries are named by them.
    :param private: The columns whose values no message may quote.
    """

    name: str = ""
    folder: Location | None = None
    places: tuple[Location, ...] = ()
    release: str = field(default_factory=fingerprint.release)
    libraries: dict[str, str] = field(default_factory=dict)
    private: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        version_dir: Location,
        jobs: Location,
        places: Iterable[Location | None],
        cache: Location | None = None,
        private: Sequence[str] = (),
    ) -> "WorkerContext":
        name = f"{version_dir.parent.name} {version_dir.name}"
        needed = tuple(dict.fromkeys(filter(None, [*places, cache])))
        return cls(name, jobs, needed, libraries=fingerprint.libraries() if cache else {}, private=private)

    def for_job(self, key: str) -> "WorkerContext":
        """Give a job a folder of its own."""
        assert self.folder is not None
        return replace(self, folder=self.folder / key)

    def open(self) -> "WorkerContext":
        """Before a launch, leave the mark that the workers look for, and forget an earlier failure."""
        assert self.folder is not None
        (self.folder / "launched").write([b""])
        (self.folder / "failure.json").delete()
        return replace(self, places=tuple(p for p in self.places if p.is_local and os.path.exists(p.url)))

    def failure(self) -> DatasetError | None:
        """Return the error that a worker has stored, if any."""
        found = read_sealed(self.folder / "failure.json", _Failure) if self.folder else None
        if found is None:
            return None
        error = (getattr(errors, found.kind) if found.kind in errors.__all__ else WorkerError)(found.message)
        vars(error).update(found.details)
        return error

    def enter(self) -> None:
        """In a worker, make sure that it has the launcher's code and sees the launcher's files."""
        if self.folder is None:
            return
        access.use_own_credentials()
        own = {"airflow-tfrecord": fingerprint.release()} | fingerprint.libraries()
        for name, version in ({"airflow-tfrecord": self.release} | self.libraries).items():
            if own.get(name, version) != version:
                raise InvalidSpecError(
                    f"{UNFIT}a worker has {name} {own[name]}, and the task has {version}. "
                    "Install the same release on both."
                )
        unseen = [place for place in self.places if not os.path.exists(place.url)]
        if (self.folder / "launched").stat() is None:
            unseen.insert(0, self.folder.parent.parent)
        if unseen:
            raise InvalidSpecError(
                f"{UNFIT}a worker cannot see {unseen[0]}. Keep data_dir, cache_dir and the input in a bucket "
                "that the workers can reach, or mount them at the same path on every worker."
            )

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """In a worker, get an error to the launcher whole and at once, which Beam's runners do not."""
        try:
            with hiding(self.private):
                yield
        except BaseException as error:
            # The text of other errors may hold secrets, so it goes only through the runner's report.
            if self.folder and isinstance(error, DatasetError):
                with suppress(StorageError):
                    failure = _Failure(type(error).__name__, str(error), vars(error))
                    (self.folder / "failure.json").write([seal(failure)])
            report(Failed(error))
            raise
