"""
The child process, which runs Beam's local runner, and the workers that it forks.

Left to itself, that runner starts each worker of each job as a new interpreter, listens on all interfaces,
and waits for ever for a worker that was killed. Here Beam is imported once and the workers are forked from
that, the runner listens in a private folder, and the launcher hears at once of a worker's end.
"""

import gc
import logging
import os
import signal
import sys
import threading
import traceback
from contextlib import nullcontext
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple

from airflow_tfrecord.engine.beam_compat import listen_in, serve_runner, start_workers_with
from airflow_tfrecord.engine.local.lean import make_lean, without_connectors
from airflow_tfrecord.engine.process_group import end_group_with, take_lifeline
from airflow_tfrecord.engine.reporting import Advanced, Failed, listen_in_process
from airflow_tfrecord.errors import DatasetError, WorkerError
from airflow_tfrecord.storage import access


class Finished(NamedTuple):
    """The job has ended well."""


def main() -> None:
    """Serve the launcher. The arguments are the sockets to it: this process's, then each worker's."""
    launcher, *sockets = (Connection(int(descriptor)) for descriptor in sys.argv[1:])
    lifeline = take_lifeline()
    # Users' functions may need modules that only the launcher's path has, such as those beside a DAG.
    sys.path[:], is_lean, folder = launcher.recv()

    # Beam warns, as it loads, of optional libraries that these jobs do not use.
    logging.getLogger().addHandler(logging.NullHandler())
    # Importing makes no garbage, and what it makes is then neither scanned nor copied in the workers.
    gc.disable()
    if is_lean:
        make_lean()
    with without_connectors() if is_lean else nullcontext():
        from airflow_tfrecord.engine import pipeline  # noqa: F401
        from airflow_tfrecord.engine.local.run import run_locally

    _hide_lost_connections()
    gc.freeze()
    gc.enable()
    # Forking is safe only now, before there is a thread or a gRPC channel.
    workers = [_fork_worker(socket, [launcher, *sockets], lifeline) for socket in sockets]
    end_group_with(lifeline)
    threading.Thread(target=_report_first_death, args=(launcher,), daemon=True).start()
    listen_in(folder)
    idle: list[Connection] = []
    start_workers_with(lambda *order: idle.pop().send(order), folder)
    while True:
        expand, options, most_workers = launcher.recv()
        idle[:] = workers
        try:
            run_locally(expand, options, min(len(workers), most_workers))
        except DatasetError as error:
            launcher.send(Failed(error))
        except Exception as error:
            # Beam's report of a worker's exception ends with that exception.
            reason = [type(error).__name__, *str(error).strip().splitlines()][-1]
            launcher.send(Failed(WorkerError(f"The pipeline failed: {reason}\n{traceback.format_exc()}")))
        else:
            launcher.send(Finished())


def _fork_worker(launcher: Connection, inherited: list[Connection], lifeline: int) -> Connection:
    orders, own_orders = Pipe()
    if os.fork():
        launcher.close()
        return orders
    try:
        for connection in inherited:
            if connection is not launcher:
                connection.close()
        end_group_with(lifeline)
        _work(own_orders, launcher)
    except BaseException as error:
        if not _is_lost_connection(error):
            traceback.print_exc()
    finally:
        os._exit(1)


def _work(orders: Connection, launcher: Connection) -> None:
    # Most jobs need these, with Arrow's kernels, and the first takes a while to come.
    from airflow_tfrecord import sources  # noqa: F401
    from airflow_tfrecord.schema import encoder  # noqa: F401
    from airflow_tfrecord.statistics import split_accumulator  # noqa: F401

    lock = threading.Lock()

    def tell(event: Advanced | Failed) -> None:
        with lock:
            launcher.send(Failed(_portable(event.error)) if isinstance(event, Failed) else event)
        if isinstance(event, Failed):
            # The launcher now ends this process. Going on would only have Beam print the error again.
            threading.Event().wait()

    def ask(request: access.Request) -> access.Access:
        with lock:
            launcher.send(request)
            answer = launcher.recv()
        if isinstance(answer, DatasetError):
            raise answer
        return answer

    listen_in_process(tell)
    access.resolve_with(ask)
    logging.basicConfig(level=logging.INFO, format="%(message)s", force=True)
    logging.getLogger("apache_beam").setLevel(logging.WARNING)
    logging.getLogger().handlers[0].addFilter(
        lambda record: not _is_lost_connection(record.exc_info[1] if record.exc_info else None)
    )
    while True:
        serve_runner(*orders.recv())


def _hide_lost_connections() -> None:
    """When one process dies, Beam's threads in the others fail too. The launcher reports the death itself."""
    usual = threading.excepthook
    threading.excepthook = lambda failure: None if _is_lost_connection(failure.exc_value) else usual(failure)


def _is_lost_connection(error: BaseException | None) -> bool:
    """Tell a failed call of Beam's own from one of the user's code, which may use gRPC too."""
    import grpc

    frames = traceback.extract_tb(error.__traceback__) if isinstance(error, grpc.RpcError) else []
    return any("apache_beam" in frame.filename for frame in frames)


def _portable(error: BaseException) -> DatasetError:
    """Return an error that the launcher can unpickle, which the user's own may not be."""
    if isinstance(error, DatasetError):
        return error
    return WorkerError("A worker failed:\n" + "".join(traceback.format_exception(error)).rstrip())


def _report_first_death(launcher: Connection) -> None:
    pid, status = os.wait()
    code = os.waitstatus_to_exitcode(status)
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    hint = " It may have run out of memory: try fewer workers." if code == -signal.SIGKILL else ""
    launcher.send(Failed(WorkerError(f"The worker with process id {pid} {how}.{hint}")))
