"""Holding a version against its checks and against the version before it, just before it is published."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.spec.checks import BY_FEATURE, Checks
from airflow_tfrecord.statistics.compare import Outline, drift, feature_types, schema_changes, why_no_drift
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
    """Say how each check fails that does."""
    changes = schema_changes(old.layout, new.layout) if old else []
    gone = sorted(old.examples.keys() - new.examples.keys()) if old else []
    for split in gone:
        log.warning('Since %s, the split "%s" was removed.', old.version if old else "", split)
    failures = [*_of_sizes(checks, new, old), *_of_features(checks, new, old)]
    if old and checks.stable_schema:
        failures += [
            f'stable_schema: expected "{c.feature}" to be {c.before}, as in {old.version}, '
            f"found {c.after or 'none'}"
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
        if old and most is not None and before and (change := abs(count - before) / before) > most:
            yield (
                f'max_size_change of "{split}": {_exceeded(most, change)} '
                f"({before:,} examples in {old.version}, now {count:,})"
            )


def _of_features(checks: Checks, new: Outline, old: Outline | None) -> Iterator[str]:
    for split, now in new.statistics.items():
        before = old.statistics.get(split) if old else None
        for check in ("max_missing_increase", "max_drift"):
            limits = {
                name: _limit(getattr(checks, check), _around(name), 1) for name in (before or now).features
            }
            if old and not before and split in old.examples and min(limits.values()) < 1:
                yield f'{check} in "{split}" cannot be worked out, as {old.version} has no statistics'
            for name in (name for name, most in limits.items() if most < 1 and name not in now.features):
                yield f'{check} of "{name}" in "{split}": expected at most {limits[name]:g}, found it gone'
        for name, feature in now.features.items():
            what, missing = f'of "{name}" in "{split}"', now.missing_share(name)
            if missing > (most := _limit(checks.max_missing, _around(name), 1)):
                yield f"max_missing {what}: {_exceeded(most, missing)}"
            if old is None or before is None or name not in before.features:
                continue
            was = before.missing_share(name)
            if round(missing - was, 12) > (most := _limit(checks.max_missing_increase, _around(name), 1)):
                shares = f"{share(was)} in {old.version}, now {share(missing)}"
                yield f"max_missing_increase {what}: {_exceeded(most, missing - was)} ({shares})"
            if (most := _limit(checks.max_drift, _around(name), 1)) >= 1:
                continue
            if round(distance := drift(before.features[name], feature), 12) > most:
                yield f"max_drift {what}: {_exceeded(most, distance, 1, '')} against {old.version}"
            elif reason := why_no_drift(before.features[name], feature):
                yield f"max_drift {what} cannot be worked out against {old.version}, as {reason}"


def _exceeded(most: float, found: float, scale: int = 100, unit: str = "%") -> str:
    """Show enough digits to tell the two apart."""
    limit = float(f"{most * scale:.12g}")
    shown = [
        np.format_float_positional(found * scale, digits, fractional=False, trim="-")
        for digits in range(3, 18)
    ]
    above = next((number for number in shown if float(number) > limit), shown[-1])
    return f"expected at most {limit:.12g}{unit}, found {above}{unit}"


def _limit(limit: Any, names: Iterable[str], default: Any = None) -> Any:
    if isinstance(limit, Mapping):
        return next((limit[name] for name in names if name in limit), default)
    return default if limit is None else limit


def _around(feature: str) -> list[str]:
    """Name a feature, and then each struct around it."""
    parts = feature.split("/")
    return ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]
