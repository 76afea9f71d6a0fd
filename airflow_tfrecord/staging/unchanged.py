"""
What a version was built from, so that building it again can be recognized as giving the same.

The note lies beside the version, as a file's identity differs from one copy of the input to the next. When
prepare recognizes a build, it stages the note in place of its own work, and the later tasks answer from it.
"""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.catalog.origin import request_file
from airflow_tfrecord.staging.prepared import Prepared, save
from airflow_tfrecord.staging.results import Build, EncodedSplit, FinalizedSplit, PlannedSplit, WrittenSplit
from airflow_tfrecord.staging.splits import StagedRuns
from airflow_tfrecord.storage.checked import read_sealed
from airflow_tfrecord.storage.location import Location

UNCHANGED = "The version was built from this very input, with these settings, so there is nothing to do."


class Built(msgspec.Struct, frozen=True):
    """
    What the stages returned for a ``request``, which names the settings and the input.

    :param content: That of the version which they published.
    """

    request: str
    content: str
    splits: list[FinalizedSplit]
    bucket_lengths: dict[str, list[int]]

    def finalized(self, build: Build, split: str) -> FinalizedSplit:
        return next(replace(each, build=build) for each in self.splits if each.name == split)

    def encoded(self, build: Build, split: str) -> EncodedSplit:
        return EncodedSplit(build, split, self.bucket_lengths[split], self.finalized(build, split).num_bytes)

    def planned(self, build: Build, split: str) -> PlannedSplit:
        return PlannedSplit(build, split, self.finalized(build, split).num_shards, build.split(split).plan)

    def written(self, build: Build, split: str) -> WrittenSplit:
        return WrittenSplit(self.planned(build, split), build.split(split).receipts)


def note_built(splits: Sequence[FinalizedSplit], content: str) -> None:
    """Note what a published version was built from, unless that cannot be known or is no longer staged."""
    build = splits[0].build
    prepared = read_sealed(build.files.prepared, Prepared)
    if prepared is None or prepared.request is None:
        return
    staged = {split.name: read_sealed(build.split(split.name).encoded, StagedRuns) for split in splits}
    lengths = {name: runs.bucket_lengths for name, runs in staged.items() if runs and runs.bucket_lengths}
    if list(lengths) == prepared.splits:
        # The rest of a build says where and how it ran.
        named = Build(Location(""), Location(""), build.id, build.metadata, [], None, None, overwrite=False)
        own = [replace(split, build=named) for split in splits]
        save(request_file(build.version_dir), Built(prepared.request, content, own, lengths))


def built_from(request: str, version_dir: Location) -> Built | None:
    """Return the note on a version, if it is about this request."""
    built = read_sealed(request_file(version_dir), Built)
    return built if built and built.request == request else None


def unchanged(build: Build) -> Built | None:
    """Return what a build gives, if prepare has found it published already."""
    return read_sealed(build.files.prepared, Built)
