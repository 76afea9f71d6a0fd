"""The datasets in a folder and their versions, with the state that each is in."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

import msgspec

from airflow_tfrecord.catalog.condition import Health, condition_of
from airflow_tfrecord.catalog.lifecycle import LIFECYCLE, State, aside_of, state_of
from airflow_tfrecord.catalog.versions import is_complete, rank_of, version_folders
from airflow_tfrecord.spec.dataset import VERSION
from airflow_tfrecord.storage.location import Location

# Where TFDS keeps what it has fetched.
DOWNLOADS = "downloads"
STILL_IN_PLACE = "It is still in place. Withdraw it again to finish."


class ListedHold(msgspec.Struct, frozen=True):
    """Who keeps a version, and how long."""

    by: str
    until: datetime | None


class ListedVersion(msgspec.Struct, frozen=True):
    """A version. Its ``reason`` says why it is withdrawn, damaged or unreadable."""

    version: str
    path: str
    state: Health | Literal["withdrawn"]
    reason: str | None
    num_examples: int
    num_bytes: int
    aliases: list[str]
    holds: list[ListedHold]


def datasets_in(folder: Location, depth: int = 2) -> Iterator[Location]:
    """Yield the folders that have versions: this one, its datasets, and their configs."""
    inner = sorted(map(folder.at, folder.store.children(folder.url)[1]), key=str)
    if any(VERSION.fullmatch(each.name) or each.name == LIFECYCLE for each in inner):
        yield folder
    for each in inner if depth else ():
        if not VERSION.fullmatch(each.name) and each.name[0] != "." and each.name != DOWNLOADS:
            yield from datasets_in(each, depth - 1)


def versions_of(dataset: Location) -> list[ListedVersion]:
    """List a dataset's versions, the highest first. Of their files, only the metadata is read."""
    state = state_of(dataset)
    names = {folder.name for folder in version_folders(dataset)} | state.withdrawn.keys()
    names |= {change.version for change in state.aliases.values()}
    folders = sorted((dataset / name for name in names), key=rank_of, reverse=True)
    found = dataset.each(lambda folder: _listed(folder, state), folders)
    # Some stores go on listing a folder that has been emptied.
    return [each for each in found if each.state != "missing" or each.aliases]


def files_of(version_dir: Location, state: State) -> Location:
    """Return where a version's files lie, which is another folder once it is withdrawn."""
    is_moved = version_dir.name in state.withdrawn and not is_complete(version_dir)
    return aside_of(version_dir) if is_moved else version_dir


def _listed(version_dir: Location, state: State) -> ListedVersion:
    name, withdrawal = version_dir.name, state.withdrawn.get(version_dir.name)
    folder = files_of(version_dir, state)
    found = condition_of(folder)
    reason = next(iter(found.problems), None)
    if withdrawal:
        reason = withdrawal.reason and withdrawal.reason + f" ({STILL_IN_PLACE})" * (folder == version_dir)
    return ListedVersion(
        name,
        folder.url,
        "withdrawn" if withdrawal else found.health,
        reason,
        found.version.info.num_examples if found.version else 0,
        sum(file.size for file in found.files.values()),
        state.aliases_of(name),
        [ListedHold(hold.by, hold.until) for hold in state.holds_on(name)],
    )
