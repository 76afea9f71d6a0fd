"""Holding a version against its checks and against the version before it, just before it is published."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.spec.checks import BY_FEATURE, Checks
from airflow_tfrecord.statistics.compare import Outline, drift, feature_types, schema_changes
from airflow_tfrecord.statistics.display import share

log = logging.getLogger(__name__)


def check_names(checks: Checks, layout: Group) -> None:
    """Refuse a limit for a feature that is not stored, which could never fail."""
    features = feature_types(layout)
    for check in BY_FEATURE:
        for name in limit if isinstance(limit := getattr(checks, check), Mapping) else ():
            if not any(name in _around(feature) for feature in features):
                raise no_such_column(name, features, f"the check {check}", "The dataset")


def compares(checks: Checks) -> bool:
    """Tell whether any check needs the version before."""
    limits = (checks.max_size_change, checks.max_missing_increase, checks.max_drift)
    return bool(checks.stable_schema) or any(limit is not None for limit in limits)


def failures_of(checks: Checks, new: Outline, old: Outline | None) -> list[str]:
    """Log how the schema has changed since the version before, and say how each check fails that does."""
    changes = schema_changes(old.layout, new.layout) if old else []
    for change in changes:
        log.warning("Since %s, the feature %s.", old.version if old else "", change)
    gone = sorted(old.examples.keys() - new.examples.keys()) if old else []
    for split in gone:
        log.warning('Since %s, the split "%s" was removed.', old.version if old else "", split)
    failures = [*_of_sizes(checks, new, old), *_of_features(checks, new, old)]
    if old and checks.stable_schema:
        failures += [
            f'stable_schema: expected "{c.feature}" to be {c.before}, as in {old.version}, '
            f"found {c.after or 'none'}{'. If it is inferred, declare it in features' * bool(c.after)}"
            for c in changes
            if c.breaks
        ]
        failures += [
            f'stable_schema: expected the split "{name}", as in {old.version}, found none' for name in gone
        ]
    return failures


def _of_sizes(checks: Checks, new: Outline, old: Outline | None) -> Iterator[str]:
    for split, count in new.examples.items():
        if count < (least := _limit(checks.min_examples, [split]) or 0):
            yield f'min_examples of "{split}": expected at least {least:,}, found {count:,}'
    for split, before in old.examples.items() if old else ():
        count, most = new.examples.get(split, 0), _limit(checks.max_size_change, [split])
        if old and most is not None and before and abs(count - before) / before > most:
            yield (
                f'max_size_change of "{split}": expected at most {share(most)}, found '
                f"{share(abs(count - before) / before)} ({before:,} examples in {old.version}, now {count:,})"
            )


def _of_features(checks: Checks, new: Outline, old: Outline | None) -> Iterator[str]:
    for split, now in new.statistics.items():
        before = old.statistics.get(split) if old else None
        if old and not before and (checks.max_drift, checks.max_missing_increase) != (None, None):
            log.warning('%s has no statistics of "%s", so its features are not compared.', old.version, split)
        for name in sorted(before.features.keys() - now.features.keys()) if before else ():
            for check in ("max_missing_increase", "max_drift"):
                if (most := _limit(getattr(checks, check), _around(name), 1)) < 1:
                    yield f'{check} of "{name}" in "{split}": expected at most {most:g}, found it gone'
        for name, feature in now.features.items():
            what, missing = f'of "{name}" in "{split}": expected at most', now.missing_share(name)
            if missing > (most := _limit(checks.max_missing, _around(name), 1)):
                yield f"max_missing {what} {share(most)}, found {share(missing)}"
            if old is None or before is None or name not in before.features:
                continue
            was = before.missing_share(name)
            if round(missing - was, 12) > (most := _limit(checks.max_missing_increase, _around(name), 1)):
                found = f"{share(missing - was)} ({share(was)} in {old.version}, now {share(missing)})"
                yield f"max_missing_increase {what} {share(most)}, found {found}"
            most = _limit(checks.max_drift, _around(name), 1)
            if most < 1 and round(distance := drift(before.features[name], feature), 12) > most:
                yield f"max_drift {what} {most:g}, found {distance:.3g} against {old.version}"


def _limit(limit: Any, names: Iterable[str], default: Any = None) -> Any:
    if isinstance(limit, Mapping):
        return next((limit[name] for name in names if name in limit), default)
    return default if limit is None else limit


def _around(feature: str) -> list[str]:
    """Name a feature, and then each struct around it."""
    parts = feature.split("/")
    return ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]
