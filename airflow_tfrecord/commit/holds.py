"""Holds, which keep a version as it is for a while. The sensor takes them, also in a slim install."""

from datetime import UTC, datetime, timedelta

from airflow_tfrecord.catalog.lifecycle import Change, State, record
from airflow_tfrecord.catalog.versions import is_complete
from airflow_tfrecord.commit.locking import alone_at
from airflow_tfrecord.storage.location import Location


def hold(version_dir: Location, duration: timedelta, by: str) -> bool:
    """Keep a version for a while. Return False if it has been removed or withdrawn since it was found."""

    def decide(state: State) -> Change | None:
        if version_dir.name in {*state.withdrawn, *state.removed} or not is_complete(version_dir):
            return None
        check()
        return Change("hold", version_dir.name, by, until=datetime.now(UTC) + duration)

    with alone_at(version_dir) as check:
        return record(version_dir.parent, decide) is not None


def release(version_dir: Location, by: str) -> list[Change]:
    """End a version's holds, and return them."""
    ended: list[Change] = []

    def decide(state: State) -> Change | None:
        ended[:] = state.holds_on(version_dir.name)
        return Change("release", version_dir.name, by) if ended else None

    if not record(version_dir.parent, decide):
        from airflow_tfrecord.catalog.version import Version

        Version.open(version_dir)
    return ended
