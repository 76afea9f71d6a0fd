"""Aliases, which say which version is in use, and keep it as it is."""

import os

from airflow_tfrecord.catalog.condition import damage_of
from airflow_tfrecord.catalog.lifecycle import Change, State, check_alias, record, this_user
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import rank_of, version_at
from airflow_tfrecord.commit.locking import alone_at
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.storage.location import Location


def promote(path: str | os.PathLike[str], *, alias: str) -> str | None:
    """
    Point an alias at a version, and return the folder of the one that it pointed at before, if any.

    :param path: The version's folder. To roll back, give an older one.
    :param alias: A name such as ``"production"``.
    """
    version_dir = version_at(path)
    change, is_new = point(version_dir, alias, this_user())
    before = change.previous if is_new else change.version
    return (version_dir.parent / before).url if before else None


def point(version_dir: Location, alias: str, by: str, *, may_roll_back: bool = True) -> tuple[Change, bool]:
    """Point an alias at a version. Return the change that is then in force, and whether it is new."""
    check_alias(alias)
    in_force: list[Change] = []

    def decide(state: State) -> Change | None:
        if withdrawal := state.withdrawn.get(version_dir.name):
            raise InvalidSpecError(
                f"{version_dir} cannot be promoted, as it is withdrawn: {withdrawal.reason}"
            )
        if version_dir.name in state.removed:
            raise InvalidSpecError(f"{version_dir} cannot be promoted, as retention has removed it.")
        if problem := damage_of(Version.open(version_dir)):
            raise CorruptDatasetError(f"{problem} So the version is not promoted.")
        before = state.aliases.get(alias)
        is_lower = before is not None and rank_of(version_dir) < rank_of(version_dir.parent / before.version)
        if before and (before.version == version_dir.name or (is_lower and not may_roll_back)):
            in_force.append(before)
            return None
        check()
        return Change(
            "promote", version_dir.name, by, alias=alias, previous=before.version if before else None
        )

    with alone_at(version_dir) as check:
        made = record(version_dir.parent, decide)
    return (made, True) if made else (in_force[-1], False)
