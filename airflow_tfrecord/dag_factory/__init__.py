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
    dags: dict[str, DAG] = {}
    for path in paths:
        # Airflow would otherwise also register a DAG that an error has left half made.
        defaults = {
            "dag_id": path.stem,
            "schedule": None,
            "catchup": False,
            **dag_args,
            "auto_register": False,
        }
        try:
            dag = _dag(path, defaults, dags)
        except InvalidSpecError as error:
            log.error("%s", error)
            dag = _in_place_of(path, defaults, dags, str(error))
        dag.auto_register = dag_args.get("auto_register", True)
        with dag:
            dags[dag.dag_id] = dag
    return list(dags.values())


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
    """Keep as much of the DAG as can be read: its schedule and its alerts, or else its id."""
    with suppress(Exception):
        return _checked(stand_in(Section(read_yaml(path), path).dag_arguments(defaults), error), taken)
    dag_id = path.stem
    with suppress(InvalidSpecError, LookupError, TypeError):
        dag_id = str(read_yaml(path)["dag"]["dag_id"])
    dag_id = re.sub(r"[^\w.-]", "_", dag_id)[:200]
    while dag_id in taken:
        dag_id += "_"
    return stand_in(defaults | {"dag_id": dag_id}, error)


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
    except Exception as error:
        raise InvalidSpecError(f"{type(error).__name__}: {error}") from None
