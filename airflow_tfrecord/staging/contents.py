"""Naming the content of each unit of input, by which the cache knows what was made of it."""

from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.sources.units import InputFile, Unit, input_changed
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.digests import Hasher
from airflow_tfrecord.staging.prepared import PinnedSource
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.splits import splits_title
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.identities import digest_in
from airflow_tfrecord.storage.location import Location


def unit_contents(engine: Engine, build: Build, cache: DatasetCache, source: PinnedSource) -> list[str]:
    """Name the rows of each unit, wherever its files lie and whatever comes before it."""
    digests = _digests(Hasher(engine, build.area, build.version_dir, cache), source)
    # Another snapshot may well have the same rows.
    reader = source.reader or {
        name: value for name, value in source.description.items() if name != "snapshot"
    }

    def content_of(unit: Unit) -> str:
        # The spool names its files by their content.
        files = [(file.name, None if unit.spool else digests[unit.root, file]) for file in unit.files]
        return content_hash(reader, files, replace(unit.renumbered(position=0), root=None, files=()))

    return list(map(content_of, source.units))


def _digests(hasher: Hasher, source: PinnedSource) -> dict[tuple[Location | None, InputFile], str]:
    """Hash the files that each stage reads again, unless prepare has."""
    listed = dict.fromkeys((unit.root, unit.files) for unit in source.units if unit.root and not unit.spool)
    found: dict[tuple[Location | None, InputFile], str] = {
        (root, file): digest_in(file.identity) * root.is_local for root, files in listed for file in files
    }
    groups = [(root, files) for root, files in listed if not all(found[root, file] for file in files)]
    title = f"Hashing the input of {splits_title(source.splits)}"
    for (root, files), digests in zip(groups, hasher.digests(title, groups), strict=True):
        for file, digest in zip(files, digests, strict=True):
            if digest is None:
                raise input_changed((root / file.name).url)
            found[root, file] = digest
    return found
