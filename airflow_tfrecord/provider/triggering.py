"""Finding the version whose event started a DAG run."""

from typing import Any

from airflow_tfrecord.catalog.versions import rank_of
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.storage.location import Location


def version_that_woke(context: Any, name: str | None) -> str:
    """Return its folder. Of several events, that of an alias's last move, or else the highest version."""
    # Airflow 2 has another word for assets.
    by_asset = context.get("triggering_asset_events") or context.get("triggering_dataset_events") or {}
    events = [event for own in by_asset.values() for event in own if _is_of(event.extra or {}, name)]
    if not events:
        raise InvalidSpecError(
            f"No version of {name or 'a dataset'} started this run. For a run by hand or by the clock, "
            "find one with DatasetVersionSensor."
        )
    datasets = sorted(
        {(Location(event.extra["path"]).parent.url, event.extra.get("alias", "")) for event in events}
    )
    if datasets[1:]:
        listed = " and ".join(f"{folder}{f' ({alias})' if alias else ''}" for folder, alias in datasets)
        raise InvalidSpecError(
            f'{listed} started this run. Name one, as in triggering_version("clicks") or '
            'triggering_version("clicks/CONFIG"), and schedule a DAG on only one asset of each.'
        )
    if datasets[0][1]:
        return max(events, key=lambda event: event.timestamp).extra["path"]
    return max((Location(event.extra["path"]) for event in events), key=rank_of).url


def _is_of(extra: dict[str, Any], name: str | None) -> bool:
    if not {"format", "path", "version"} <= extra.keys():
        return False
    return name is None or name == extra.get("name") or extra["path"].endswith(f"/{name}/{extra['version']}")
