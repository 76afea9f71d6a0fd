"""Where a version's data came from, in the words of its manifest."""

import json
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

from rich.filesize import decimal

from airflow_tfrecord.catalog.manifest import Input, Manifest

_MOST_FILES = 5


class Source(NamedTuple):
    """A source, the splits that it fed, and what else is known of it, by heading."""

    kind: str
    splits: list[str]
    facts: dict[str, list[str]]


def sources_of(manifest: Manifest) -> list[Source]:
    """Describe each source."""
    return list(map(_source, manifest.inputs))


def split_rule(manifest: Manifest) -> str:
    """Say how the rows were given to the splits."""
    rule, ratios = manifest.settings.get("split_by", {}), manifest.settings.get("ratios")
    parts = [f"{rule['kind']} on {', '.join(rule['columns'])}"] if rule else ["By key"] * bool(ratios)
    if ratios:
        largest_first = sorted(ratios, key=ratios.get, reverse=True)
        parts.append("in the ratio " + " : ".join(f"{name} {ratios[name]:g}" for name in largest_first))
    for name, values in rule.get("values", {}).items():
        joint = "from" if rule["kind"] == "ByTime" else "for"
        parts.append(f"{name} {joint} {' or '.join(values) or 'the beginning'}")
    return ", ".join(parts) or "Each split has a source of its own"


def _source(found: Input) -> Source:
    options = dict(found.source)
    kind, snapshot, steps = options.pop("kind", ""), options.pop("snapshot", {}), options.pop("steps", [])
    files = list(islice(found.files, _MOST_FILES))
    if len(found.files) > _MOST_FILES:
        files.append(f"and {len(found.files) - _MOST_FILES:,} more")
    facts = {
        "Options": _settings(options),
        "Snapshot": _settings(snapshot),
        "Steps": [f"{step['kind']}({', '.join(_settings(step, but='kind'))})" for step in steps],
        f"Input, {decimal(sum(found.files.values()))}": files,
    }
    return Source(kind, found.splits, {heading: lines for heading, lines in facts.items() if lines})


def _settings(values: Mapping[str, Any], but: str = "") -> list[str]:
    return [
        f"{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in values.items()
        if name != but and value not in (None, [], {})
    ]
