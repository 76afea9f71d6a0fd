"""Checking, once a source is encoded, that its files are still those that prepare pinned."""

from airflow_tfrecord.sources.units import ABSENT, InputFile, input_changed
from airflow_tfrecord.staging.digests import Group, Hasher
from airflow_tfrecord.staging.prepared import PinnedSource
from airflow_tfrecord.staging.splits import splits_title
from airflow_tfrecord.storage.identities import digest_in, may_be_copies, stamp_in
from airflow_tfrecord.storage.location import stat_all


def check_unchanged(hasher: Hasher, source: PinnedSource) -> None:
    """Refuse a file that has changed. One that may be another machine's copy is told by its content."""
    listed = list(
        dict.fromkeys(
            (unit.root, unit.files) for each in source.with_tables for unit in each.files if unit.root
        )
    )
    found = iter(stat_all([root / file.name for root, files in listed for file in files]))
    groups: list[Group] = []
    expected: list[str] = []
    for root, files in listed:
        doubtful = []
        for file in files:
            now = info.identity if (info := next(found)) else ABSENT
            if now == (stamp_in(file.identity) if root.is_local else file.identity):
                continue
            if not (root.is_local and digest_in(file.identity) and may_be_copies(now, file.identity)):
                raise input_changed((root / file.name).url)
            doubtful.append(InputFile(file.name, file.size, now))
            expected.append(digest_in(file.identity))
        groups += [(root, tuple(doubtful))] * bool(doubtful)
    digests = hasher.digests(f"Comparing the files of {splits_title(source.splits)}", groups)
    places = [root / file.name for root, files in groups for file in files]
    for place, digest, pinned in zip(places, (d for some in digests for d in some), expected, strict=True):
        if digest != pinned:
            raise input_changed(place.url)
