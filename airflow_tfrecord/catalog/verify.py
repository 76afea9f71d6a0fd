"""Reading all of a version, to find what is wrong with it."""

import re
from collections.abc import Callable, Iterator

from airflow_tfrecord.catalog.version import SplitEntry, Version
from airflow_tfrecord.errors import CorruptDatasetError


def find_problems(version: Version, advance: Callable[[int], None]) -> Iterator[str]:
    """Yield a sentence for each damaged, missing or miscounted file. ``advance`` is told of the examples."""
    expected = {}
    try:
        expected = {file.name: file for file in version.manifest.all_files} if version.manifest else {}
    except CorruptDatasetError as error:
        yield str(error)
    for split in version.info.splits:
        for name, problem in _split_problems(version, split, advance):
            expected.pop(name, None)
            yield problem
    # Each record may be sound and still not be the one that was written, as when two shards are swapped.
    for name, file in expected.items():
        if name not in version.files:
            yield f"{version.folder / name} is missing."
        elif not file.is_intact_in(version.folder):
            yield f"{version.folder / name} does not have the size and checksum that the manifest gives."
    yield from _strays(version)
    if not version.export and "features.json" not in version.files and "features.json" not in expected:
        yield f"{version.folder / 'features.json'} is missing."


def _strays(version: Version) -> Iterator[str]:
    """Name the files that a reader's glob would take for shards of an export."""
    if version.export and version.manifest and (pattern := version.manifest.settings["export"]["pattern"]):
        like_a_shard = re.compile(r"\d+-of-\d+".join(map(re.escape, pattern.split("{SHARD_X_OF_Y}"))))
        for name in sorted(version.files.keys() - {file.name for file in version.manifest.all_files}):
            if like_a_shard.fullmatch(name):
                yield f"{version.folder / name} is named like a shard, but is not part of the export."


def _split_problems(
    version: Version, split: SplitEntry, advance: Callable[[int], None]
) -> Iterator[tuple[str, str]]:
    num_bytes, is_sound = 0, True
    for name, length in zip(version.shard_names(split), split.shard_lengths, strict=True):
        count = 0
        try:
            for count, payload in enumerate(version.records(name), 1):
                num_bytes += len(payload)
                if count % 1024 == 0:
                    advance(1024)
            advance(count % 1024)
            if count != length:
                raise CorruptDatasetError(f"{version.folder / name} has {count:,} records, not {length:,}.")
        except CorruptDatasetError as error:
            is_sound = False
            yield name, str(error)
    if is_sound and split.num_bytes not in (0, num_bytes):
        yield (
            "",
            f'The split "{split.name}" of {version.folder} has {num_bytes:,} bytes, not {split.num_bytes:,}.',
        )
