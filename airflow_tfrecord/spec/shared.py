"""The settings that a dataset and an export both have."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.arguments import BY_NAME, FILL, LIST, TEXT, require
from airflow_tfrecord.spec.doubts import DOUBTS
from airflow_tfrecord.spec.limits import LEAST_WORKER_MEMORY
from airflow_tfrecord.spec.runner import Runner
from airflow_tfrecord.spec.templates import Templated, holds_template, is_template

if TYPE_CHECKING:
    from airflow_tfrecord.sources.base import Source

PREVIOUS = "previous"
SHORT_NAMES = ("int64", "float32", "float64", "bool", "text", "bytes", "timestamp", "label", "image", "audio")


@dataclass(frozen=True, kw_only=True, repr=False)
class Spec(Templated, ABC):
    """How to read the input and where to run. ``DatasetSpec`` describes the fields."""

    features: Mapping[str, Any] = field(default_factory=dict)
    fill: Mapping[str, Any] = field(default_factory=dict)
    max_bad_records: int = 0
    accept: Sequence[str] = ()
    index: bool = False
    overwrite: bool | str = False
    conn_id: str | None = None
    workers: int | None = None
    worker_memory: int | None = None
    runner: str | None = None
    beam_options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    _literal_fields: ClassVar[tuple[str, ...]] = ("overwrite",)

    def __post_init__(self) -> None:
        self._make_dicts("features", "fill", "beam_options")
        require(self, conn_id=TEXT, runner=TEXT, features=BY_NAME, fill=FILL)
        self._check_whole_numbers(workers=1, max_bad_records=0, worker_memory=LEAST_WORKER_MEMORY)
        self._check_flags("index", *["overwrite"] * (not is_template(self.overwrite)))
        for name, feature in self.features.items():
            if isinstance(feature, list | tuple):
                _check_classes(name, feature)
            if feature is None or isinstance(feature, int | float | set):
                raise InvalidSpecError(
                    f'The feature "{name}" must be a type, a list of classes or a connector, not {feature!r}.'
                )
            if isinstance(feature, str) and feature not in SHORT_NAMES:
                raise InvalidSpecError(
                    f'The feature "{name}" has the unknown type "{feature}". '
                    f"Use a tfds.features connector, or one of: {', '.join(SHORT_NAMES)}."
                )
        if not holds_template(self.accept):
            require(self, accept=LIST)
            for name in (name for name in self.accept if name not in DOUBTS):
                raise InvalidSpecError(
                    f'accept has "{name}", which is no doubt. There are: {", ".join(DOUBTS)}.'
                )
        if not holds_template([self.runner, self.beam_options]):
            self._runner.check_storable()

    @property
    @abstractmethod
    def _sources(self) -> dict[tuple[str, ...], Source]:
        """Each source, by the splits that it feeds."""

    @property
    def _runner(self) -> Runner:
        return Runner.of(self.runner, self.beam_options)

    @property
    def _has_own_code(self) -> bool:
        return any(source._functions for source in self._sources.values())

    def _make_dicts(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            # A tfds.features.FeaturesDict has items, but is no Mapping.
            if not hasattr(value, "items"):
                raise InvalidSpecError(f"{name} must be a dict, not {value!r}.")
            # A name may be of a subclass, as tfds.Split.TRAIN is, which cannot be stored.
            plain = {str.__str__(key) if isinstance(key, str) else key: item for key, item in value.items()}
            object.__setattr__(self, name, plain)

    def _check_whole_numbers(self, **lowest: int) -> None:
        for name, least in lowest.items():
            value = getattr(self, name)
            if not (value is None and least) and (type(value) is not int or value < least):
                raise InvalidSpecError(f"{name} must be a whole number of at least {least}, not {value!r}.")

    def _check_flags(self, *names: str) -> None:
        for name in names:
            if not isinstance(value := getattr(self, name), bool):
                raise InvalidSpecError(f"{name} must be True or False, not {value!r}.")


def _check_classes(name: str, classes: Sequence[object]) -> None:
    for each in classes:
        if type(each) is bool or not isinstance(each, str | Integral):
            raise InvalidSpecError(f'The class {each!r} of "{name}" must be text. Put it in quotes.')
        if str(each).strip().splitlines() != [str(each)]:
            raise InvalidSpecError(
                f'The class {each!r} of "{name}" is empty, or has a line break or outer spaces.'
            )
    if not classes:
        raise InvalidSpecError(
            f'The feature "{name}" lists no classes. To infer them, declare it as "label".'
        )
    for each, count in Counter(map(str, classes)).most_common(1):
        if count > 1:
            raise InvalidSpecError(f'The feature "{name}" lists the class "{each}" twice.')


def check_source(source: object) -> None:
    """Refuse what is not a source."""
    if not isinstance(source, Templated) or not hasattr(source, "listing"):
        raise InvalidSpecError(f"{source!r} is not a source. Use one such as sources.Parquet(path).")
