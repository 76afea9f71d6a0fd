"""The task's side: starting the other interpreter, and being its way to Airflow."""

import logging
import os
import site
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from airflow_tfrecord.engine import pickling
from airflow_tfrecord.engine.process_group import ProcessGroup
from airflow_tfrecord.errors import InvalidSpecError, WorkerError
from airflow_tfrecord.provider import sdk
from airflow_tfrecord.provider.full_install import is_slim
from airflow_tfrecord.provider.full_install.messages import Ended, Logged, Order, Wanted
from airflow_tfrecord.provider.site_defaults import setting
from airflow_tfrecord.spec.release import __version__
from airflow_tfrecord.storage.fingerprint import release
from airflow_tfrecord.tasks.task import Task

P = ParamSpec("P")
T = TypeVar("T")

_PACKAGE = __name__.rpartition(".")[0]
_BOOT = f"from {_PACKAGE}.child import main; main()"
# For a killed task to cancel its job or to roll back.
_GRACE_SECONDS = 30
_HOW_TO_INSTALL = (
    f"Install airflow-tfrecord {__version__} into a virtual environment on the worker, "
    "and set [tfrecord] python to its interpreter."
)


def run_in_full_install(
    task: Task, work: Callable[Concatenate[Task, P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Do a task's work in the site's full install, which by default is this one."""
    if python := setting("python"):
        pickled = pickling.dumps((replace(task, tell=Task().tell), work, args, kwargs))
        with tempfile.TemporaryDirectory() as home, closing(_start(python, home)) as child:
            return _have_done(python, child, task, pickled)
    if is_slim():
        raise InvalidSpecError(
            f"This Airflow has only airflow-tfrecord-slim, which cannot run this task. {_HOW_TO_INSTALL}"
        )
    return work(task, *args, **kwargs)


def _start(python: str, home: str) -> ProcessGroup:
    # Its Airflow, which only the hooks need, may be of another version, and could not read our settings.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AIRFLOW__") and name not in ("AIRFLOW_CONFIG", "PYTHONHOME", "PYTHONPATH")
    }
    environment |= {"AIRFLOW_HOME": home, "AIRFLOW__SECRETS__BACKEND": f"{_PACKAGE}.secrets.TaskBackend"}
    try:
        return ProcessGroup([python, "-P", "-c", _BOOT], environment, 1)
    except OSError as error:
        raise InvalidSpecError(f"[tfrecord] python cannot be run: {error}. {_HOW_TO_INSTALL}") from None


def _have_done(python: str, child: ProcessGroup, task: Task, pickled: bytes) -> Any:
    [connection] = child.connections
    try:
        theirs = connection.recv()
    except (EOFError, ConnectionError):
        theirs = None
    if theirs != release():
        found = f"airflow-tfrecord {theirs}, and not {release()}" if theirs else "no full install"
        raise InvalidSpecError(f"[tfrecord] python is {python}, which has {found}. {_HOW_TO_INSTALL}")
    task.on_kill = child.terminate
    try:
        connection.send(Order(pickled, sys.version_info[:2], _own_folders()))
        ended = _serve(connection, task, None)
    except (EOFError, ConnectionError):
        raise WorkerError(
            f"{python} has ended with status {child.close()}, in the middle of the task. "
            "It may have run out of memory."
        ) from None
    except BaseException:
        child.terminate()
        with suppress(Exception):
            _serve(connection, task, time.monotonic() + _GRACE_SECONDS)
        raise
    if ended.error:
        raise ended.error
    return ended.result


def _serve(connection: Connection, task: Task, deadline: float | None) -> Ended:
    while connection.poll(deadline and max(0, deadline - time.monotonic())):
        message = connection.recv()
        if isinstance(message, Ended):
            return message
        if isinstance(message, Logged):
            logging.getLogger(message.logger).log(message.level, "%s", message.text)
        elif isinstance(message, Wanted):
            connection.send(_looked_up(message))
        else:
            task.tell(message)
    raise TimeoutError


def _looked_up(wanted: Wanted) -> str | None:
    if not wanted.is_connection:
        return sdk.Variable.get(wanted.name, None)
    try:
        return sdk.BaseHook.get_connection(wanted.name).as_json()
    except sdk.AirflowNotFoundException:
        return None


def _own_folders() -> list[str]:
    """Return the folders of the path but for those of Python and its libraries."""
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return [folder for folder in sys.path if not any(map(Path(folder).is_relative_to, installed))]
