"""A DAG for each YAML spec in a folder."""

import logging
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from airflow_tfrecord.dag_factory.section import Section
from airflow_tfrecord.dag_factory.stand_in import stand_in
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider.sdk import DAG
from airflow_tfrecord.yaml_spec import at, read_yaml, spec_of

__all__ = ["dags_from_folder"]

log = logging.getLogger(__name__)


def dags_from_folder(folder: str | os.PathLike[str], **dag_args: Any) -> list[DAG]:
    """
    Define a DAG for each ``.yaml`` or ``.yml`` file in a folder, named after the file.

    A file that is wrong gives a DAG with the tag ``invalid-spec``, which shows the error and fails with it.

    :param dag_args: Arguments for every ``DAG``. A file's ``dag`` section overrules them, but adds to their
        ``default_args`` and callbacks.
    """
    paths = sorted(path for path in Path(folder).glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))
    if not paths:
        raise InvalidSpecError(f"{folder} holds no .yaml or .yml file.")
    # Airflow would otherwise also register a DAG that an error has left half made.
    defaults = {"schedule": None, "catchup": False, **dag_args, "auto_register": False}
    dags: dict[Path, DAG] = {}
    errors = {}
    for path in paths:
        try:
            dags[path] = _dag(path, {"dag_id": path.stem} | defaults, _ids(dags))
        except InvalidSpecError as error:
            log.error("%s", error)
            errors[path] = str(error)
    # Only now, so that no wrong file takes the id of a sound one.
    for path, message in errors.items():
        dags[path] = _in_place_of(path, defaults, _ids(dags), message)
    for dag in dags.values():
        dag.auto_register = dag_args.get("auto_register", True)
        # Airflow registers a DAG as its context ends.
        with dag:
            pass
    return [dags[path] for path in paths]


def _ids(dags: dict[Path, DAG]) -> set[str]:
    return {dag.dag_id for dag in dags.values()}


def _dag(path: Path, defaults: dict[str, Any], taken: Collection[str]) -> DAG:
    document = read_yaml(path)
    with at(str(path)), _as_wrong_spec():
        spec = spec_of(document, path)
        with at("dag"), _as_wrong_spec():
            section = Section(document, path)
            dag = DAG(**section.dag_arguments(defaults))
            section.add_tasks(dag, spec)
            return _checked(dag, taken)


def _in_place_of(path: Path, defaults: dict[str, Any], taken: Collection[str], error: str) -> DAG:
    """Keep each setting of the DAG that is sound, and so if possible its id, its schedule and its alerts."""
    dag_id = re.sub(r"[^\w.-]", "_", path.stem)[:200]
    while dag_id in taken:
        dag_id += "_"
    defaults = defaults | {"dag_id": dag_id}
    dag, document = stand_in(defaults, error), {}
    with suppress(InvalidSpecError):
        document = read_yaml(path)
    kept: dict[str, Any] = {"default_args": {}}
    for of_dag, of_tasks in _one_by_one(document.get("dag")):
        tried = kept | of_dag | {"default_args": kept["default_args"] | of_tasks}
        with suppress(InvalidSpecError), _as_wrong_spec():
            arguments = Section(document | {"dag": tried}, path).dag_arguments(defaults)
            dag, kept = _checked(stand_in(arguments, error), taken), tried
    return dag


def _one_by_one(section: Any) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield each setting of a section, as one of the DAG or as one of its ``default_args``."""
    if isinstance(section, dict):
        # Others may need the start date.
        for name in sorted(section, key=lambda name: name != "start_date"):
            if name == "default_args" and isinstance(section[name], dict):
                yield from (({}, {key: value}) for key, value in section[name].items())
            else:
                yield {name: section[name]}, {}


def _checked(dag: DAG, taken: Collection[str]) -> DAG:
    if dag.dag_id in taken:
        raise InvalidSpecError(f'Another file of the folder has the dag_id "{dag.dag_id}" too.')
    dag.validate()
    return dag


@contextmanager
def _as_wrong_spec() -> Iterator[None]:
    """Airflow refuses an argument with an error of any class, and so may a module that the file imports."""
    try:
        yield
    except InvalidSpecError:
        raise
    except (Exception, SystemExit) as error:
        raise InvalidSpecError(f"{type(error).__name__}: {error}") from None
