"""A spec as a YAML file."""

from __future__ import annotations

import dataclasses
import difflib
import inspect
import os
import pkgutil
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, get_origin, get_type_hints

import msgspec
import yaml

from airflow_tfrecord import sources, splitting, steps
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Source
from airflow_tfrecord.sources.detection import FORMATS
from airflow_tfrecord.sources.lakehouse import is_table_path
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.spec.dataset import EXPORT_ONLY, DatasetSpec, names_a_folder, only_for_export
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.steps.base import Step


def _kinds_in(module: ModuleType, base: type) -> dict[str, Any]:
    """Name what a module exports as YAML does: ``ByGroup`` is ``by_group``."""
    classes = {name: cls for name in module.__all__ if issubclass(cls := getattr(module, name), base)}
    return {re.sub(r"(?<!^)(?=[A-Z][a-z])", "_", name).lower(): cls for name, cls in classes.items()}


_KINDS = FORMATS | {
    name: cls
    for name, cls in _kinds_in(sources, Source).items()
    if cls not in FORMATS.values() and not inspect.isabstract(cls)
}
_STEPS = _kinds_in(steps, Step)
_RULES = _kinds_in(splitting, object)
_PATHS = (
    "path",
    "data_dir",
    "cache_dir",
    "manual_dir",
    "tokenizer",
    "template",
    "annotations",
    "images",
)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML keeps the last of two equal keys, which would drop a split in silence.
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(
                    problem=f'"{key.value}" is given twice', problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


def load_spec(path: str | os.PathLike[str]) -> DatasetSpec:
    """Read a spec from a YAML file. Relative paths in it start from the file's folder."""
    document = read_yaml(Path(path))
    with at(str(path)):
        return spec_of(document, Path(path))


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the fields of a file as they are written."""
    try:
        with path.open("rb") as file:
            document = yaml.load(file, _Loader)
    except (OSError, yaml.YAMLError, ValueError) as error:
        raise InvalidSpecError(f"{path} cannot be read as YAML: {' '.join(str(error).split())}") from None
    with at(str(path)):
        return typed(document, dict[str, Any])


def spec_of(document: Mapping[str, Any], path: Path) -> DatasetSpec:
    """Make the spec of a file, from all of its fields but the ``dag`` section."""
    fields = {name: value for name, value in document.items() if name != "dag"}
    return _made(DatasetSpec, fields, path.absolute().parent)


def path_from(folder: Path, value: Any) -> str:
    """Let a relative path start from a folder."""
    path = typed(value, str)
    is_whole = not path or "://" in path or path.startswith(("~", "{{", "{%"))
    return path if is_whole else os.path.join(folder, path)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put the name of a file or field in front of the errors that arise within it."""
    try:
        yield
    except InvalidSpecError as error:
        raise InvalidSpecError(f"{place}: {error}") from None


def typed(value: Any, kind: Any) -> Any:
    """Check a value's type."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        hint = " Put it in quotes." if "Expected `str" in str(error) and not isinstance(value, list) else ""
        raise InvalidSpecError(f"{error}.{hint}") from None


def _made(cls: Any, given: Mapping[str, Any], folder: Path) -> Any:
    fields = {field.name: field for field in dataclasses.fields(cls)}
    hints = get_type_hints(cls, localns=dict.fromkeys(("Source", "Step", "SplitBy"), Any))
    values = {}
    for name, value in given.items():
        if cls is DatasetSpec and name in EXPORT_ONLY:
            raise only_for_export(name)
        if name not in fields:
            raise _unknown("field", name, fields)
        with at(name):
            # What the other fields of a source of the user's own mean, only their types say.
            is_plain = issubclass(cls, sources.CustomSource) and name not in ("path", "steps")
            values[name] = (
                _plain(value, hints[name]) if is_plain else _value(name, value, hints[name], folder)
            )
    for name, field in fields.items():
        if name not in given and field.default is field.default_factory is dataclasses.MISSING:
            raise InvalidSpecError(f'The field "{name}" is missing.')
    return cls.of(**values) if cls in _STEPS.values() else cls(**values)


def _value(name: str, value: Any, kind: Any, folder: Path) -> Any:
    if name == "tables" or (name == "splits" and get_origin(kind) is Mapping):
        by_name = {}
        for own, source in typed(value, dict[str, Any]).items():
            with at(own):
                by_name[own] = _of_kind("source", _KINDS, source, folder)
        return by_name
    if name in ("source", "against"):
        return _of_kind("source", _KINDS, value, folder)
    if name == "split_by":
        return _of_kind("rule", _RULES, value, folder)
    if name == "sources":
        return _each_of_kind("source", _KINDS, value, folder)
    if name == "steps":
        return _each_of_kind("step", _STEPS, value, folder)
    if name == "path" and isinstance(value, dict):
        return _made(sources.Window, value, folder)
    if name == "path" and isinstance(value, list):
        return [_value(name, typed(path, str), kind, folder) for path in value]
    if name == "cache_dir" and value is False:
        return False
    if name in ("schema_from", "transform_from"):
        return path_from(folder, value) if value is not None and names_a_folder(typed(value, str)) else value
    if name in _PATHS or (name == "table" and is_table_path(value)):
        return path_from(folder, value)
    if name == "url" and (file := re.fullmatch(r"(sqlite:///)(?!:memory:|file:)(.+)", typed(value, str))):
        return file[1] + path_from(folder, file[2])
    if name in ("function", "map_batches", "transform", "setup"):
        return imported(value)
    if name == "checks":
        return _made(Checks, typed(value, dict[str, Any]), folder)
    if name == "features":
        return typed(value, dict[str, str | list[Any]])
    # Their classes check these, which take more types than a type hint can tell apart.
    return value if name in ("end", "as_of", "starts", "size", "table", "weights") else _plain(value, kind)


def _plain(value: Any, kind: Any) -> Any:
    return value if isinstance(value, str) and is_template(value) else typed(value, kind)


def _each_of_kind(what: str, kinds: Mapping[str, Any], values: Any, folder: Path) -> list[Any]:
    made = []
    for number, value in enumerate(typed(values, list[Any]), 1):
        with at(f"{what} {number}"):
            made.append(_of_kind(what, kinds, value, folder))
    return made


def _of_kind(what: str, kinds: Mapping[str, Any], value: Any, folder: Path) -> Any:
    """Make a source, a step or a rule. Its kind may also be spelled as its class is."""
    fields = dict(typed(value, dict[str, Any]))
    if "kind" not in fields:
        raise InvalidSpecError(f'The field "kind" is missing. It is one of: {", ".join(kinds)}.')
    with at("kind"):
        kind = typed(fields.pop("kind"), str)
        by_name = {cls.__name__.lower(): cls for cls in kinds.values()} | dict(kinds)
        cls = imported(kind) if ":" in kind and kinds is _KINDS else by_name.get(kind.lower())
        if not (isinstance(cls, type) and (cls in kinds.values() or issubclass(cls, sources.CustomSource))):
            raise _unknown(what, kind, kinds)
    return _made(cls, fields, folder)


def imported(name: Any) -> Any:
    """Import what ``MODULE:NAME`` names."""
    try:
        return pkgutil.resolve_name(typed(name, str))
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidSpecError(f'"{name}" cannot be imported as MODULE:NAME ({error}).') from None


def _unknown(what: str, name: str, known: Iterable[str]) -> InvalidSpecError:
    close = difflib.get_close_matches(name.lower(), list(known), 1)
    hint = f'Did you mean "{close[0]}"?' if close else f"There are: {', '.join(known)}."
    return InvalidSpecError(f'There is no {what} "{name}". {hint}')
