"""What builders say of their data, such as its citation, which becomes part of ``dataset_info.json``."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.staging.settings import Settings


def merge_dataset_info(infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Keep every description and citation, and of the rest what all sources agree on."""
    found: dict[str, Any] = {}
    for name in sorted({name for info in infos for name in info}):
        values = [info.get(name) for info in infos]
        if name in ("description", "citation"):
            found[name] = "\n\n".join(dict.fromkeys(filter(None, values)))
        elif all(value == values[0] for value in values):
            found[name] = values[0]
    return found


def with_defaults(settings: Settings, info: dict[str, Any]) -> Settings:
    """Take the description, unless the spec has one, and the order of a builder that does not shuffle."""
    description = settings.description or info.get("description", "")
    return replace(
        settings, description=description, shuffle=settings.shuffle and not info.get("disableShuffling")
    )


def with_dataset_info(prepared: Prepared, info: dict[str, Any]) -> Prepared:
    """Add the rest. Supervised keys that name a feature which is not stored would fail in the reader."""
    kept, notes = {n: v for n, v in info.items() if n not in ("description", "disableShuffling")}, []
    if gone := sorted(set(_features_in(kept.get("supervisedKeys"))) - prepared.stored_layout.fields.keys()):
        del kept["supervisedKeys"]
        notes.append(f"The builder's supervised_keys are left out, because there is no feature {gone[0]}.")
    return replace(prepared, dataset_info=kept, notes=prepared.notes + notes)


def _features_in(keys: Any) -> Iterator[str]:
    if isinstance(keys, str):
        yield keys
    elif isinstance(keys, dict | list):
        for item in keys.values() if isinstance(keys, dict) else keys:
            yield from _features_in(item)
