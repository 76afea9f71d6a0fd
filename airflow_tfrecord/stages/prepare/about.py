"""What builders say of their data, such as its citation, which becomes part of ``dataset_info.json``."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from airflow_tfrecord.sources.base import Listing
from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.staging.settings import Settings


def about_all(listings: Iterable[Listing]) -> dict[str, Any]:
    """Keep every description and citation, and of the rest what all sources agree on."""
    abouts, found = list(_each_about(listings)), dict[str, Any]()
    for name in sorted({name for about in abouts for name in about}):
        values = [about.get(name) for about in abouts]
        if name in ("description", "citation"):
            found[name] = "\n\n".join(dict.fromkeys(filter(None, values)))
        elif all(value == values[0] for value in values):
            found[name] = values[0]
    return found


def with_defaults(settings: Settings, about: dict[str, Any]) -> Settings:
    """Take the description, unless the spec has one, and the order of a builder that does not shuffle."""
    description = settings.description or about.get("description", "")
    return replace(
        settings, description=description, shuffle=settings.shuffle and not about.get("disableShuffling")
    )


def with_about(prepared: Prepared, about: dict[str, Any]) -> Prepared:
    """Add the rest. Supervised keys that name a feature which is not stored would fail in the reader."""
    kept, notes = {n: v for n, v in about.items() if n not in ("description", "disableShuffling")}, []
    if gone := sorted(set(_features_in(kept.get("supervisedKeys"))) - prepared.stored_layout.fields.keys()):
        del kept["supervisedKeys"]
        notes.append(f"The builder's supervised_keys are left out, because there is no feature {gone[0]}.")
    return replace(prepared, about=kept, notes=prepared.notes + notes)


def _each_about(listings: Iterable[Listing]) -> Iterator[dict[str, Any]]:
    for listing in listings:
        yield from _each_about(own for _, own in listing.parts) if listing.parts else [listing.about]


def _features_in(keys: Any) -> Iterator[str]:
    if isinstance(keys, str):
        yield keys
    elif isinstance(keys, dict | list):
        for item in keys.values() if isinstance(keys, dict) else keys:
            yield from _features_in(item)
