"""Published versions among the input: the build's own are no input, and two splits are not one source."""

import os
import re
from contextlib import suppress

from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.base import Output
from airflow_tfrecord.sources.units import InputFile
from airflow_tfrecord.spec.dataset import VERSION
from airflow_tfrecord.storage.location import Location


def without_output(root: Location, files: list[InputFile], output: Output | None) -> list[InputFile]:
    """Leave out the versions in the build's own ``data_dir``, or each build would read the ones before."""
    if output is None:
        return files
    top, data_dir = _real(root), _real(output.data_dir)
    is_inside = data_dir.startswith(top) and data_dir != top
    if not is_inside and not top.startswith(data_dir):
        return files
    datasets = "[^/]+" if is_inside else re.escape(output.name)
    versions = re.compile(rf"{re.escape(data_dir)}{datasets}/([^/]+/)?{VERSION.pattern}/")
    if versions.match(top):
        return files
    # Where there is nothing else, the earlier versions are what the user means to build from.
    return [file for file in files if not versions.match(top + file.name)] or [
        file for file in files if not (top + file.name).startswith(_real(output.version_dir))
    ]


def check_one_split(root: Location, found: list[InputFile], chosen: list[InputFile], kind: str) -> None:
    """Refuse a folder that holds the shards of several splits or versions."""
    from airflow_tfrecord.catalog.manifest import DATASET_INFO
    from airflow_tfrecord.catalog.version import Version

    urls, splits = {(root / file.name).url for file in chosen}, []
    for folder in ((root / file.name).parent for file in found if file.name.endswith(DATASET_INFO)):
        # Other libraries have a file of this name too.
        with suppress(CorruptDatasetError, InvalidSpecError, MissingInputError):
            version = Version.open(folder)
            for split in version.info.splits:
                names = version.shard_names(split)
                if names and (folder / names[0]).url in urls:
                    wild = re.sub(r"\{(SHARD\w+|NUM_SHARDS)\}", "*", split.filepath_template)
                    fields = {"DATASET": version.info.name, "FILEFORMAT": version.info.file_format}
                    splits.append((split.name, folder, wild.format(SPLIT=split.name, **fields)))
        if splits[1:]:
            (first, folder, shards), (second, other, _) = splits[:2]
            merged = f'the splits "{first}" and "{second}"' if folder == other else f"{folder} and {other}"
            raise InvalidSpecError(
                f"{root} holds published data, and as one source it would merge {merged}. Give each split "
                f'its own shards, as in splits={{"{first}": sources.{kind}("{folder / shards}")}}, or keep '
                "its features with sources.Dataset."
            )


def _real(folder: Location) -> str:
    return (os.path.realpath(folder.url) if folder.is_local else folder.url).rstrip("/") + "/"
