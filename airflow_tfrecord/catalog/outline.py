"""What a published version says of its data: its statistics, and the outline by which it is compared."""

from collections.abc import Collection

import msgspec

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError
from airflow_tfrecord.statistics.compare import Outline
from airflow_tfrecord.statistics.model import STATISTICS, SplitStatistics, Statistics
from airflow_tfrecord.storage.checked import check_format


def statistics_of(version: Version) -> dict[str, SplitStatistics]:
    """Read a version's statistics, which are empty if it was built without."""
    if STATISTICS not in version.files:
        return {}
    location = version.folder / STATISTICS
    try:
        document = msgspec.json.decode(location.read(), type=dict)
        check_format(document.get("format"), location.url)
        return msgspec.convert(document, Statistics, str_keys=True).splits
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CorruptDatasetError(f"{location} is damaged: {error}.") from None


def outline_of(version: Version, private: Collection[str] = ()) -> Outline:
    """Return what is compared of a version, without the values of some ``private`` columns."""
    examples = {split.name: sum(split.shard_lengths) for split in version.info.splits}
    return Outline(
        version.info.version,
        version.layout,
        examples,
        {n: s.hiding(private) for n, s in statistics_of(version).items()},
    )
