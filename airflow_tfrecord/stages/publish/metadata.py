"""The files of a version that are not shards."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.catalog.manifest import (
    BAD_RECORDS,
    DATASET_INFO,
    MANIFEST,
    Input,
    Manifest,
    Shard,
    Split,
)
from airflow_tfrecord.schema.findings import notes_on, total_of
from airflow_tfrecord.schema.invalid import without_values
from airflow_tfrecord.spec.release import __version__
from airflow_tfrecord.splitting.assignment import left_out_notes
from airflow_tfrecord.staging.bad_records import check_limit
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.prepared import PinnedSource, Prepared
from airflow_tfrecord.staging.results import FinalizedSplit, SplitInfo
from airflow_tfrecord.staging.settings import Settings
from airflow_tfrecord.staging.splits import StagedRuns, WrittenShard
from airflow_tfrecord.statistics.model import STATISTICS, Statistics
from airflow_tfrecord.storage.checked import FORMAT, checksum_of

_PARTITION = re.compile(r"([^/=]+)=[^/]*/")


def metadata_files(
    prepared: Prepared,
    splits: Sequence[FinalizedSplit],
    shards: Mapping[str, list[WrittenShard]],
    staged: Mapping[str, StagedRuns],
    content: str,
) -> dict[str, bytes]:
    """Return each file by name. Nothing in them depends on when, where or how often the build ran."""
    files = dict(prepared.feature_files)
    if statistics := {name: runs.statistics for name, runs in staged.items() if runs.statistics}:
        files[STATISTICS] = msgspec.json.encode(Statistics(splits=statistics)) + b"\n"
    if fitted := splits[0].build.fitted:
        files |= StagedTransform.named(splits[0].build.files, fitted).files()
    files[DATASET_INFO] = _dataset_info(
        prepared.settings, prepared.dataset_info, [split.info for split in splits]
    )
    for split in splits:
        files[f"{split.name}.split_info.json"] = as_json({"format": FORMAT, **dataclasses.asdict(split.info)})
    manifest, files = manifest_of(prepared, splits, shards, staged, content, files, BAD_RECORDS)
    return {MANIFEST: as_json(manifest), **files}


def manifest_of(
    prepared: Prepared,
    splits: Sequence[FinalizedSplit],
    shards: Mapping[str, list[WrittenShard]],
    staged: Mapping[str, StagedRuns],
    content: str,
    files: dict[str, bytes],
    bad_records_name: str,
) -> tuple[Manifest, dict[str, bytes]]:
    """Return the manifest, and the files with that of the bad records added."""
    set_aside = [*prepared.set_aside, *(record for runs in staged.values() for record in runs.set_aside)]
    check_limit(set_aside, prepared.settings.max_bad_records)
    if set_aside:
        stored = (
            prepared.transform.passed_through().values()
            if prepared.transform
            else prepared.stored_inputs.fields
        )
        lines = [
            {"format": FORMAT, "place": record.place, "reason": without_values(record.reason, but_in=stored)}
            for record in set_aside
        ]
        files = files | {bad_records_name: msgspec.json.Encoder().encode_lines(lines)}
    dropped = [
        f'Dropped {runs.duplicates:,} rows of "{name}" that repeat an earlier key. '
        f"{runs.differing or 'None'} of them differed from the row that was kept."
        for name, runs in staged.items()
        if runs.duplicates
    ]
    dropped += left_out_notes(sum(runs.left_out for runs in staged.values()))
    indexes = [replace(s.index, identity=None) for name in staged for s in shards[name] if s.index]
    dropped_rows = [prepared.dropped[1]] if prepared.dropped else []
    manifest = Manifest(
        content=content,
        metadata=splits[0].build.metadata,
        settings=msgspec.structs.asdict(prepared.settings)
        | ({"split_by": prepared.rule} if prepared.rule else {}),
        inputs=[
            _input(source, prepared.stored_inputs.fields.keys() - set(prepared.settings.private))
            for own in prepared.sources
            for source in own.with_tables
        ],
        splits={
            name: Split(
                [Shard(s.file.name, s.count, s.file.size, s.file.crc32c) for s in shards[name]],
                runs.duplicates,
            )
            for name, runs in staged.items()
        },
        files=[*(checksum_of(name, [data]) for name, data in sorted(files.items())), *indexes, *dropped_rows],
        bad_records=len(set_aside),
        release=__version__,
        schema=prepared.schema,
        notes=prepared.notes
        + notes_on(total_of(runs.findings for runs in staged.values()))
        + dropped
        + (prepared.schema.changes if prepared.schema else []),
    )
    return manifest, files


def _input(source: PinnedSource, stored: Container[str]) -> Input:
    """List a source's files. A folder named ``column=value`` shows its value only if that is published."""
    with_rows, sizes = {unit.name for unit in source.units}, Counter[str]()
    for unit in source.files:
        is_filtered = bool({"steps", "used_as"} & source.description.keys()) and unit.name not in with_rows
        for file in unit.files:
            name = file.name
            for folder in () if unit.row_per_file else _PARTITION.finditer(name):
                if is_filtered or unquote(folder[1]) not in stored:
                    name = name.replace(folder[0], f"{folder[1]}=.../")
            sizes[name] += file.size
    return Input(source.splits, source.description, dict(sizes))


def _dataset_info(settings: Settings, about: Mapping[str, object], splits: Sequence[SplitInfo]) -> bytes:
    from google.protobuf import json_format

    from airflow_tfrecord.records import tfds_compat

    info = tfds_compat.DatasetInfo(
        name=settings.name,
        version=settings.version,
        config_name=settings.config,
        description=settings.description,
        file_format=settings.file_format,
        disable_shuffling=not settings.shuffle,
        splits=[
            tfds_compat.SplitInfo(
                name=split.name,
                shard_lengths=split.shard_lengths,
                num_bytes=split.num_bytes,
                filepath_template=split.filepath_template,
            )
            for split in splits
        ],
    )
    return json.dumps({**about, **json_format.MessageToDict(info)}, indent=2, sort_keys=True).encode()


def as_json(document: object) -> bytes:
    """Write a document for people to read."""
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"
