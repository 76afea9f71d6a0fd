"""The datasets in a folder and their versions, with the state that each is in."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

import msgspec

from airflow_tfrecord.catalog.lifecycle import LIFECYCLE, State, aside_of, state_of
from airflow_tfrecord.catalog.verify import missing_file
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import is_complete, rank_of, version_folders
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.spec.dataset import VERSION
from airflow_tfrecord.storage.location import Location


class ListedHold(msgspec.Struct, frozen=True):
    """Who keeps a version, and how long."""

    by: str
    until: datetime | None


class ListedVersion(msgspec.Struct, frozen=True):
    """A version. Its ``reason`` says why it is withdrawn or damaged."""

    version: str
    path: str
    state: Literal["published", "withdrawn", "unfinished", "damaged", "missing"]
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
        if not VERSION.fullmatch(each.name) and each.name[0] != "." and each.name != "downloads":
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


def _listed(version_dir: Location, state: State) -> ListedVersion:
    name, examples = version_dir.name, 0
    withdrawal = state.withdrawn.get(name)
    folder = aside_of(version_dir) if withdrawal and not is_complete(version_dir) else version_dir
    files = folder.files()
    found: Literal["published", "withdrawn", "unfinished", "damaged", "missing"]
    try:
        version = Version.open(folder)
        examples = sum(sum(split.shard_lengths) for split in version.info.splits)
        reason = missing_file(version)
        found = "damaged" if reason else "published"
    except MissingInputError:
        found, reason = "unfinished" if files else "missing", None
    except (CorruptDatasetError, InvalidSpecError) as error:
        found, reason = "damaged", str(error)
    if withdrawal:
        unfinished = " (It is still in place. Withdraw it again to finish.)" * (folder == version_dir)
        found, reason = "withdrawn", f"{withdrawal.reason}{unfinished}"
    holds = [ListedHold(hold.by, hold.until) for hold in state.holds_on(name)]
    size = sum(file.size for file in files.values())
    return ListedVersion(name, folder.url, found, reason, examples, size, state.aliases_of(name), holds)
