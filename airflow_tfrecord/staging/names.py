"""
Every name under ``.staging``, which lies beside a dataset's versions under a name that TFDS passes over::

    VERSION-xxxx/                       an area: one for each spec and DAG run
        scan/  spool/                   prepare's receipts, and the rows that it kept
        input/                          the hashes of input files, and where large ones are divided
        exchange/                       rows by partition, and what follows from them for the splits
        claim.json                      there while the build may have a claim to class ids
        fit/                            the rows that do not fit an earlier version's types
        jobs/                           the items, ids and errors of jobs on a cluster
        splits/SPLIT/runs/              the sorted runs, and their receipts
        BUILD_ID/prepared.json          the pinned input, the schema and the settings
        BUILD_ID/analysis/              accumulators, and the fitted transform
        BUILD_ID/metadata/              the version's files that are not shards
        BUILD_ID/splits/SPLIT/          merged-N/  buckets/  statistics/  encoded.json
                                        plan.json  shards/  receipts/  finalized.json
    VERSION.claim                       in an object store, the lease
    VERSION.publisher-xxxx/             the heartbeat and the last file of its holder
    VERSION.draft-xxxx/                 on disk, the version before it is renamed into place
    VERSION.replaced/                   the old version, during an overwrite
    VERSION.rejected/                   a version that failed its checks, and failures.json
    VERSION.unannounced                 there while the version's asset event has yet to be sent

An export has ``export`` in place of the version.
"""  # noqa: D400, D415

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from airflow_tfrecord.catalog.versions import STAGING
from airflow_tfrecord.errors import DatasetError, StagingError, StorageError
from airflow_tfrecord.storage.location import Location

# Longer than a task of a living build may wait in a queue, or for someone to clear it.
ABANDONED_AFTER = timedelta(days=7)
REJECTED = ".rejected"
_EXPORT = "export"
_ID_DIGITS = 16


@dataclass(frozen=True)
class Area:
    """Where one spec, in one DAG run, keeps its work."""

    folder: Location

    @property
    def scan(self) -> Location:
        return self.folder / "scan"

    @property
    def spool(self) -> Location:
        return self.folder / "spool"

    @property
    def input(self) -> Location:
        return self.folder / "input"

    @property
    def jobs(self) -> Location:
        return self.folder / "jobs"

    @property
    def exchange(self) -> Location:
        return self.folder / "exchange"

    @property
    def claim(self) -> Location:
        return self.folder / "claim.json"

    def runs(self, split: str) -> Location:
        """Return the folder of a split's runs. Prepare may write some before the build has its id."""
        return self.folder / f"splits/{split}/runs"

    def fit(self, types: str) -> Location:
        return self.folder / f"fit/{types}"

    def dropped(self, content: str) -> Location:
        """Return the folder of the list of rows that steps have dropped."""
        return self.exchange / content

    def division(self, content: str) -> Location:
        return self.exchange / f"{content}.division.json"

    def collected(self, split: str) -> Location:
        """Return the receipt of a split that the user's own pipeline has kept."""
        return receipt_in(self.scan, f"collected-{split}")

    def build(self, build_id: str) -> "BuildFolder":
        return BuildFolder(self.folder / build_id)

    @contextmanager
    def giving_up_on_failure(self) -> Iterator[None]:
        """Let its claim to class ids lapse at an error that no retry can get past."""
        try:
            yield
        except DatasetError as error:
            if not error.retryable and not isinstance(error, StagingError):
                self.give_up_claim()
            raise

    def give_up_claim(self) -> None:
        with suppress(StorageError):
            self.claim.delete()

    def clear(self) -> None:
        """Delete it and, on disk, the folders around it that are then empty."""
        self.folder.delete_folder()
        self.folder.parent.delete_if_empty()
        # Around an export's area is the user's own folder.
        if not self.folder.name.startswith(f"{_EXPORT}-"):
            self.folder.parent.parent.delete_if_empty()


@dataclass(frozen=True)
class BuildFolder:
    """The work on one pinned input, with one schema and one set of settings."""

    folder: Location

    @property
    def prepared(self) -> Location:
        return self.folder / "prepared.json"

    @property
    def analysis(self) -> Location:
        return self.folder / "analysis"

    @property
    def metadata(self) -> Location:
        return self.folder / "metadata"

    def transform(self, content: str) -> Location:
        return self.analysis / f"{content}.json"

    def split(self, name: str, fitted: str | None) -> "SplitFolder":
        return SplitFolder(self.folder / (f"splits-{fitted}" if fitted else "splits") / name)


@dataclass(frozen=True)
class SplitFolder:
    """The work on one split."""

    folder: Location

    def merged(self, level: int) -> Location:
        return self.folder / f"merged-{level}"

    @property
    def buckets(self) -> Location:
        return self.folder / "buckets"

    @property
    def statistics(self) -> Location:
        return self.folder / "statistics"

    @property
    def encoded(self) -> Location:
        return self.folder / "encoded.json"

    @property
    def plan(self) -> Location:
        return self.folder / "plan.json"

    @property
    def shards(self) -> Location:
        return self.folder / "shards"

    @property
    def receipts(self) -> Location:
        return self.folder / "receipts"

    @property
    def finalized(self) -> Location:
        return self.folder / "finalized.json"


@dataclass(frozen=True)
class Staging:
    """What the folder ``root`` holds for one version, or for an export."""

    root: Location
    name: str

    @classmethod
    def of_version(cls, version_dir: Location) -> "Staging":
        return cls(root_in(version_dir.parent), version_dir.name)

    @classmethod
    def of_export(cls, folder: Location) -> "Staging":
        return cls(root_in(folder), _EXPORT)

    def area(self, identity: str) -> Area:
        return Area(self.root / f"{self.name}-{identity[:_ID_DIGITS]}")

    @property
    def lease(self) -> Location:
        return self._named("claim")

    def new_publisher(self) -> Location:
        return self._named(f"publisher-{secrets.token_hex(_ID_DIGITS // 2)}")

    def new_draft(self) -> Location:
        return self._named(f"draft-{secrets.token_hex(_ID_DIGITS // 2)}")

    def is_draft(self, url: str) -> bool:
        return url.startswith(self._named("draft").url)

    @property
    def replaced(self) -> Location:
        return self._named("replaced")

    @property
    def replaced_is_whole(self) -> Location:
        """In an object store, the mark that the copy in ``replaced`` is complete."""
        return self._named("replaced-whole")

    @property
    def discarded(self) -> Location:
        """On disk, where ``replaced`` goes while it is deleted."""
        return self._named("replaced-old")

    @property
    def rejected(self) -> Location:
        return self.root / f"{self.name}{REJECTED}"

    @property
    def pending_event(self) -> Location:
        return self._named("unannounced")

    def _named(self, suffix: str) -> Location:
        return self.root / f"{self.name}.{suffix}"


def root_in(folder: Location) -> Location:
    """Return the staging root of the versions in a folder, or of an export to it."""
    return folder / STAGING


def version_at_work_in(folder: Location) -> str | None:
    """Return the version whose area or publisher a folder of the staging root is, if it is one."""
    found = re.fullmatch(rf"(\d+\.\d+\.\d+)(-|\.publisher-)[0-9a-f]{{{_ID_DIGITS}}}", folder.name)
    return found[1] if found else None


def is_rejected(folder: Location) -> bool:
    """Tell whether a folder of the staging root holds a version that failed its checks."""
    return bool(re.fullmatch(r"\d+\.\d+\.\d+\.rejected", folder.name))


def heartbeat_of(publisher: Location) -> Location:
    """Return the file that the holder of a lease rewrites."""
    return publisher / "heartbeat"


def receipt_in(folder: Location, work: str) -> Location:
    """Return the receipt of a piece of work."""
    return folder / f"{work}.json"


def run_name(work: str, index: int) -> str:
    """Name one of the runs that a piece of work writes beside its receipt."""
    return f"{work}-{index}.run"


def statistics_name(work: str) -> str:
    """Name the statistics that a piece of work writes beside its receipt."""
    return f"{work}.tallies"


def accumulators_name(work: str) -> str:
    """Name the analyzers' accumulators that a piece of work writes beside its receipt."""
    return f"{work}.msgpack"


def work_of(file_name: str) -> str | None:
    """Return the work that wrote a receipt, a run or statistics, if its name is a fingerprint."""
    found = re.fullmatch(r"([0-9a-f]{32}(?:_[0-9a-f]{32})?)(\.json|\.tallies|-\d+\.run)", file_name)
    return found[1] if found else None


def key_counts_of(pages: Location) -> Location:
    """Return the folder for the receipts that count the keys of some buckets."""
    return pages / "keys"
