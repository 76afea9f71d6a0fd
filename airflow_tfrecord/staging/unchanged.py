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
from airflow_tfrecord.staging.results import (
    Build,
    EncodedSplit,
    FinalizedSplit,
    PlannedSplit,
    Result,
    WrittenSplit,
)
from airflow_tfrecord.staging.splits import StagedRuns, check_split
from airflow_tfrecord.storage.checked import read_sealed
from airflow_tfrecord.storage.location import Location

UNCHANGED = "The version was built from this very input, with these settings, so there is nothing to do."


class EarlierBuild(msgspec.Struct, frozen=True):
    """
    What the stages returned for a ``request``, which names the settings and the input.

    :param content: That of the version which they published.
    """

    request: str
    content: str
    splits: list[FinalizedSplit]
    bucket_lengths: dict[str, list[int]]

    def results(self, stage: str, build: Build, splits: Sequence[str]) -> list[Result]:
        """Return what a stage would give for some splits."""
        by_name, results = {split.name: split for split in self.splits}, list[Result]()
        for name in splits:
            check_split(name, list(by_name))
            split, folder = by_name[name], build.split(name)
            planned = PlannedSplit(build, name, split.num_shards, folder.plan)
            of_stages = {
                "encode": EncodedSplit(build, name, self.bucket_lengths[name], split.num_bytes),
                "plan": planned,
                "write": WrittenSplit(planned, folder.receipts),
                "finalize": replace(split, build=build),
            }
            results.append(of_stages[stage])
        return results or [build]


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
        save(request_file(build.version_dir), EarlierBuild(prepared.request, content, own, lengths))


def built_from(request: str, version_dir: Location) -> EarlierBuild | None:
    """Return the note on a version, if it is about this request."""
    built = read_sealed(request_file(version_dir), EarlierBuild)
    return built if built and built.request == request else None


def unchanged(build: Build) -> EarlierBuild | None:
    """Return what a build gives, if prepare has found it published already."""
    return read_sealed(build.files.prepared, EarlierBuild)
