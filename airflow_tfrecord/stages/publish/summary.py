"""What a build tells its user when it is done."""

from typing import Any

from airflow_tfrecord.catalog.manifest import BAD_RECORDS
from airflow_tfrecord.staging.results import PublishedDataset, counted
from airflow_tfrecord.storage.checked import FORMAT


def summary_lines(dataset: PublishedDataset) -> list[str]:
    """Describe a published version for a person. The last line is its folder."""
    name = f"{dataset.name}{f'/{dataset.config}' if dataset.config else ''}:{dataset.version}"
    lines = [f"Published {name}" if dataset.changed else f"{name} is already published with this content"]
    lines += [f"  {split.name}: {counted(split, 'example')}" for split in dataset.splits.values()]
    return [*lines, *dataset.notes, *set_aside_line(dataset.bad_records, BAD_RECORDS), dataset.path]


def set_aside_line(count: int, file: str) -> list[str]:
    """Say how many bad records there are, if there are any."""
    return [f"Bad records set aside: {count:,}. {file} lists them."] if count else []


def summary_xcom(dataset: PublishedDataset) -> dict[str, Any]:
    """Describe a published version for the tasks that follow."""
    splits = {
        name: {"num_examples": s.num_examples, "num_shards": len(s.shard_lengths), "num_bytes": s.num_bytes}
        for name, s in dataset.splits.items()
    }
    shown = ("path", "name", "config", "version", "changed", "bad_records")
    return {"format": FORMAT, **{name: getattr(dataset, name) for name in shown}, "splits": splits}


def summary_event(dataset: PublishedDataset) -> dict[str, Any]:
    """Describe a published version for its asset event. Airflow 2 takes no nested value there."""
    counts = {f"num_examples.{name}": split.num_examples for name, split in dataset.splits.items()}
    shown = {name: getattr(dataset, name) for name in ("path", "name", "config", "version", "bad_records")}
    shown["changes"] = "\n".join(dataset.changes)
    return {"format": FORMAT, **shown, "num_examples": sum(counts.values()), **counts}
