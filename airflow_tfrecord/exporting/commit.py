"""
Putting an export's files in place, in a folder that may hold other files too.

``_SUCCESS`` goes before the first file is touched, and comes back after the last. In between, ``_PENDING``
lists the old files and the new, so that whoever comes next knows which ones are an export's.
"""

import os
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from msgspec.structs import replace

from airflow_tfrecord.catalog.manifest import (
    BAD_RECORDS,
    DATASET_INFO,
    MARKER,
    Exported,
    Manifest,
    read_manifest,
)
from airflow_tfrecord.catalog.versions import STAGING
from airflow_tfrecord.commit.disk import locked
from airflow_tfrecord.commit.lease import leased
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, VersionExistsError
from airflow_tfrecord.stages.publish import staged_files
from airflow_tfrecord.stages.publish.metadata import as_json, manifest_of
from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.staging.prepared import Prepared, load_prepared
from airflow_tfrecord.staging.results import Build, FinalizedSplit
from airflow_tfrecord.staging.splits import WrittenShard, load_runs, load_shards
from airflow_tfrecord.storage.checked import content_hash, read_sealed, seal
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.store import FileInfo

_PENDING = "_PENDING"


def commit_export(split: FinalizedSplit, could_name: Callable[[str], bool]) -> tuple[bool, Manifest]:
    """Put the files in place unless they already are. Return whether they were not, and the manifest."""
    build, shards = split.build, load_shards(split)
    output = build.version_dir
    prepared = load_prepared(build)
    manifest, others = _export_files(prepared, split, shards)
    with _alone(build) as check:
        found = output.store.walk(output.url, lambda name: name == STAGING)
        present = {output.relative(file.url): file for file in found}
        old = _earlier(output, overwrite=build.overwrite)
        new = {file.name for file in manifest.all_files}
        ours = {
            *(read_sealed(output / _PENDING, list[str]) or ()),
            *(f.name for f in (old.all_files if old else ())),
        }
        in_the_way = sorted(name for name in present.keys() - ours if name in new or could_name(name))
        if in_the_way and not build.overwrite:
            raise VersionExistsError(f"{output / in_the_way[0]} is in the way. Set overwrite to replace it.")
        _check_nothing_is_lost(output, prepared, present, new, in_the_way)
        if old and not in_the_way and _is_there(output, old, manifest, present, overwrite=build.overwrite):
            # An exporter may have died just before its last step.
            (output / _PENDING).delete()
            return False, old

        stale = (present.keys() & {*ours, *in_the_way}) - new
        files = staged_files(build, {split.name: shards}, others | {MARKER: as_json(manifest)})

        (output / _PENDING).write([seal(sorted(stale | new))])
        (output / MARKER).delete()
        for name in stale:
            check()
            _delete(output, name, present[name])
        output.each(lambda name: _copy(build.staging.at(files[name].url), files[name], output / name), new)
        check()
        _copy(build.staging.at(files[MARKER].url), files[MARKER], output / MARKER)
        (output / _PENDING).delete()
    return True, manifest


def _export_files(
    prepared: Prepared, split: FinalizedSplit, shards: list[WrittenShard]
) -> tuple[Manifest, dict[str, bytes]]:
    """Return an export's manifest, and its files that are neither that nor shards."""
    export = prepared.settings.export
    assert export is not None
    content = content_hash(split.content, [file.name for shard in shards for file in shard.files])
    # Like the marker's, this name is one that Hadoop's readers, and ours, pass over.
    staged = {split.name: load_runs(split.build, split.name)}
    manifest, files = manifest_of(
        prepared, [split], {split.name: shards}, staged, content, {}, f"_{BAD_RECORDS}"
    )
    is_decodable = prepared.settings.record_format.is_example
    features = {name: data.decode() for name, data in prepared.feature_files.items() if is_decodable}
    return replace(manifest, export=Exported(export.compression, split.num_bytes, features)), files


def check_not_its_own_input(build: Build) -> None:
    """Refuse an input that has the last export's files among others, as it would grow with every run."""
    output, inputs = build.version_dir, _inputs(load_prepared(build))
    old = _earlier(output, overwrite=build.overwrite)
    own = inputs & {(output / file.name).url for file in old.all_files} if old else set()
    if own and own != inputs:
        raise InvalidSpecError(
            f"The input includes {min(own)}, which is this export's own output. Move one of the two."
        )


def _inputs(prepared: Prepared) -> set[str]:
    units = (unit for own in prepared.sources for source in own.with_tables for unit in source.files)
    return {(unit.root / file.name).url for unit in units if unit.root for file in unit.files}


def _check_nothing_is_lost(
    output: Location, prepared: Prepared, present: Container[str], new: set[str], in_the_way: list[str]
) -> None:
    inputs = _inputs(prepared)
    for name in in_the_way:
        if (output / name).url in inputs:
            raise InvalidSpecError(
                f"{output / name} is an input, and named like a shard. Choose another prefix."
            )
    for folder in {str(parent) for name in (*new, *in_the_way) for parent in PurePosixPath(name).parents}:
        marks = [DATASET_INFO] if folder == "." else [f"{folder}/{DATASET_INFO}", f"{folder}/{MARKER}"]
        for mark in marks:
            if mark in present:
                raise InvalidSpecError(
                    f"{(output / mark).parent} holds a version or another export. Use another folder."
                )


@contextmanager
def _alone(build: Build) -> Iterator[Callable[[], None]]:
    """Keep other exporters out. Yield a function that raises if one has taken over."""
    output = build.version_dir
    if output.is_local:
        os.makedirs(output.url, exist_ok=True)
        with locked(output):
            yield lambda: None
    else:
        with leased(Staging.of_export(output), build.files.folder) as lease:
            yield lease.check


def _earlier(output: Location, *, overwrite: bool) -> Manifest | None:
    try:
        return read_manifest(output, MARKER)
    except CorruptDatasetError:
        if overwrite:
            return None
        raise


def _is_there(
    output: Location, old: Manifest, new: Manifest, present: dict[str, FileInfo], *, overwrite: bool
) -> bool:
    if old.content != new.content and not overwrite:
        raise VersionExistsError(f"{output} holds an export with other content. Set overwrite to replace it.")
    if overwrite:
        return old.content == new.content and all(
            output.each(lambda f: f.is_intact_in(output), old.all_files)
        )
    for file in old.all_files:
        if file.name not in present or present[file.name].size != file.size:
            raise CorruptDatasetError(
                f"{output / file.name} is missing or damaged. Set overwrite to mend it."
            )
    return True


def _copy(source: Location, file: FileInfo, target: Location) -> None:
    if source.store is target.store:
        target.store.copy(file, target.url)
    else:
        target.write(RangedReader(source, file.size, file.identity).chunks())


def _delete(output: Location, name: str, file: FileInfo) -> None:
    (output / name).delete(file.identity)
    for folder in PurePosixPath(name).parents[:-1]:
        (output / str(folder)).delete_if_empty()
