"""What the rest of a plan asks of the rows at one point of it."""

from collections.abc import Mapping
from dataclasses import dataclass

from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.steps.base import Step


@dataclass(frozen=True)
class Demand:
    """What the ``later`` steps, and then the stored features, ask of some rows: types, and which columns."""

    types: Mapping[str, str]
    needed: Needed | None = None
    later: tuple[Step, ...] = ()
