"""Following the outputs that tasks hand each other back to the spec that a build starts from."""

from collections.abc import Iterator
from typing import Any

from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.publishing import Publishing

# The argument through which each stage's operator takes its input.
_INPUTS = ("spec", "dataset", "encoded", "plan", "written")


def publishing_behind(splits: Any) -> Publishing | None:
    """Return what the spec behind some finalize tasks says of publishing, if the DAG shows one answer."""
    found = [Publishing.of(spec) for spec in _specs_behind(splits)]
    return found[0] if found and all(each == found[0] for each in found) else None


def _specs_behind(value: Any) -> Iterator[DatasetSpec]:
    if isinstance(value, DatasetSpec):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _specs_behind(item)
    elif hasattr(value, "iter_references"):
        for task, _ in value.iter_references():
            arguments = vars(task)
            if hasattr(task, "expand_input"):
                expanded = task.expand_input.value
                arguments = task.partial_kwargs | (expanded if isinstance(expanded, dict) else {})
            yield from _specs_behind([arguments.get(name) for name in _INPUTS])
