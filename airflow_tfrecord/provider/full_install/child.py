"""The side of the full install: doing a task's work, and passing on all that it has to say."""

import io
import logging
import pickle
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from airflow_tfrecord import errors
from airflow_tfrecord.engine.caller import StillRunningError
from airflow_tfrecord.engine.process_group import end_group_with, take_lifeline
from airflow_tfrecord.provider.full_install import is_slim
from airflow_tfrecord.provider.full_install.messages import Ended, Logged, Order, Wanted
from airflow_tfrecord.provider.hooks import use_connections
from airflow_tfrecord.storage.fingerprint import release
from airflow_tfrecord.tasks.task import NothingToBuildError, Task


class _Parent(logging.Handler):
    """The socket to the task, which any thread may use."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._in_use = threading.RLock()

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Logged(record.name, record.levelno, self.format(record)))

    def send(self, message: object) -> None:
        with self._in_use:
            self._connection.send(message)

    def ask(self, message: object) -> Any:
        with self._in_use:
            self._connection.send(message)
            return self._connection.recv()


_parent: _Parent | None = None


def look_up(wanted: Wanted) -> str | None:
    """Ask the task for a Connection or a Variable. Beam's workers, which inherit the settings, have none."""
    return _parent.ask(wanted) if _parent else None


def main() -> None:
    """Serve the task. The argument is the socket to it."""
    global _parent
    end_group_with(take_lifeline())
    _parent = _Parent(Connection(int(sys.argv[1])))
    # Nothing of this release's own can be sent before the task knows that it has the same.
    order: Order = _parent.ask(None if is_slim() else release())
    sys.path += [folder for folder in order.folders if folder not in sys.path]
    # Importing Airflow, as a hook does, replaces the root logger's handlers.
    log = logging.getLogger("airflow_tfrecord")
    log.handlers, log.propagate = [_parent], False
    log.setLevel(logging.INFO)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    use_connections()
    try:
        task, work, args, kwargs = _loaded(order)
        task.tell = _parent.send
        _stop_on_sigterm(task)
        ended = Ended(work(task, *args, **kwargs))
    except Exception as error:
        ended = Ended(error=_portable(error))
    _parent.send(ended)


def _loaded(order: Order) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            # Another Python's bytecode would load, and then crash or compute something else.
            if module == "marshal" and order.python != sys.version_info[:2]:
                raise errors.InvalidSpecError(
                    f"Airflow runs on Python {order.python[0]}.{order.python[1]}, and [tfrecord] python is "
                    f"{sys.version.split()[0]}, so code in a DAG file cannot be sent to it. Use the same "
                    "version, or move the function or class into a module beside the DAG file."
                )
            return super().find_class(module, name)

    try:
        return Unpickler(io.BytesIO(order.work)).load()
    except (ImportError, AttributeError) as error:
        raise errors.InvalidSpecError(
            f"The task uses code that {sys.executable} does not have: {error}. Install it there too."
        ) from None


def _stop_on_sigterm(task: Task) -> None:
    def stop(*_: object) -> None:
        # A second signal must not interrupt the cancelling and rolling back.
        signal.signal(signal.SIGTERM, lambda *_: None)
        task.on_kill()
        raise errors.WorkerError("The task was killed.")

    signal.signal(signal.SIGTERM, stop)


def _portable(error: Exception) -> Exception:
    """Return an error of a class that the task can import."""
    if type(error) in (NothingToBuildError, StillRunningError) or type(error).__module__ == errors.__name__:
        return error
    if isinstance(error, errors.DatasetError):
        return next(cls for cls in type(error).__mro__ if cls.__module__ == errors.__name__)(str(error))
    # Users' code may raise these, and the task's Airflow may keep them in another module.
    names = {cls.__name__ for cls in type(error).__mro__}
    if "AirflowSkipException" in names:
        return NothingToBuildError(str(error))
    if "AirflowFailException" in names:
        return errors.DatasetError(str(error))
    return errors.WorkerError("".join(traceback.format_exception(error)).rstrip())
