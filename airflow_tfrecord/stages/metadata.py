"""The files of a version that are not shards."""

import dataclasses
import json
from collections.abc import Mapping, Sequence

import google_crc32c
import msgspec

from airflow_tfrecord.catalog.manifest import (
    BAD_RECORDS,
    DATASET_INFO,
    MANIFEST,
    Input,
    Manifest,
    Shard,
    Split,
)
from airflow_tfrecord.stages.bad_records import check_limit
from airflow_tfrecord.stages.encode import load_runs
from airflow_tfrecord.stages.results import FinalizedSplit, SplitInfo
from airflow_tfrecord.stages.staging import Prepared, Settings
from airflow_tfrecord.stages.write import WrittenShard
from airflow_tfrecord.storage.checked import FORMAT, Stored


def metadata_files(
    prepared: Prepared,
    splits: Sequence[FinalizedSplit],
    shards: Mapping[str, list[WrittenShard]],
    content: str,
) -> dict[str, bytes]:
    """Return each file by name. Nothing in them depends on when, where or how often the build ran."""
    staged = {split.name: load_runs(split.build, split.name) for split in splits}
    set_aside = [*prepared.set_aside, *(record for runs in staged.values() for record in runs.set_aside)]
    check_limit(set_aside, prepared.settings.max_bad_records)

    files = dict(prepared.feature_files)
    files[DATASET_INFO] = _dataset_info(prepared.settings, [split.info for split in splits])
    for split in splits:
        files[f"{split.name}.split_info.json"] = _as_json(
            {"format": FORMAT, **dataclasses.asdict(split.info)}
        )
    if set_aside:
        lines = [{"format": FORMAT, "place": record.place, "reason": record.reason} for record in set_aside]
        files[BAD_RECORDS] = msgspec.json.Encoder().encode_lines(lines)

    dropped = [
        f'Dropped {runs.duplicates:,} rows of "{name}" that repeat an earlier key.'
        for name, runs in staged.items()
        if runs.duplicates
    ]
    manifest = Manifest(
        content=content,
        metadata=splits[0].build.metadata,
        settings=msgspec.structs.asdict(prepared.settings),
        inputs=[
            Input(
                source.splits,
                source.description,
                {f.name: f.size for unit in source.files for f in unit.files},
            )
            for source in prepared.sources
        ],
        splits={
            name: Split(
                [Shard(s.file.name, s.count, s.file.size, s.file.crc32c) for s in shards[name]],
                runs.duplicates,
            )
            for name, runs in staged.items()
        },
        files=[Stored(name, len(data), google_crc32c.value(data)) for name, data in sorted(files.items())],
        bad_records=len(set_aside),
        notes=prepared.notes + dropped,
    )
    return {MANIFEST: _as_json(manifest), **files}


def _dataset_info(settings: Settings, splits: Sequence[SplitInfo]) -> bytes:
    from google.protobuf import json_format
    from tensorflow_datasets.core.proto import dataset_info_pb2

    info = dataset_info_pb2.DatasetInfo(
        name=settings.name,
        version=settings.version,
        config_name=settings.config,
        description=settings.description,
        file_format="tfrecord",
        disable_shuffling=not settings.shuffle,
        splits=[dataset_info_pb2.SplitInfo(**dataclasses.asdict(split)) for split in splits],
    )
    return json.dumps(json_format.MessageToDict(info), indent=2, sort_keys=True).encode()


def _as_json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"
