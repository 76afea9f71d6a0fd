"""The launcher's side of the child process: starting it, hearing from it and ending it."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from airflow_tfrecord.engine.local.child import Finished
from airflow_tfrecord.engine.reporting import Advanced, Failed
from airflow_tfrecord.errors import WorkerError
from airflow_tfrecord.storage import access

log = logging.getLogger(__name__)

_BOOT = (
    "import sys; sys.path[0] = sys.argv.pop(1); from airflow_tfrecord.engine.local.child import main; main()"
)
_ENVIRONMENT = {
    # A proxy set for the machine must not come between the runner and its workers.
    "no_grpc_proxy": "127.0.0.1",
    "GRPC_VERBOSITY": "ERROR",
    "PYTHONUNBUFFERED": "1",
    # Otherwise glibc and Arrow give each large buffer back to the system, which has to clear the next one.
    "MIMALLOC_PURGE_DELAY": "-1",
    "MALLOC_MMAP_THRESHOLD_": str(64 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class ChildProcess:
    """Beam's local runner and its workers, in a process group that ends when this process does."""

    def __init__(self, workers: int, *, is_lean: bool) -> None:
        self.is_lean = is_lean
        ours, theirs = zip(*(Pipe() for _ in range(1 + workers)), strict=True)
        self._runner, self._connections = ours[0], list(ours)
        descriptors = [connection.fileno() for connection in theirs]
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOT, str(Path(__file__).parents[3]), *map(str, descriptors)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            start_new_session=True,
            env=os.environ | _ENVIRONMENT,
        )
        for connection in theirs:
            connection.close()
        self._logger = threading.Thread(target=self._log_output, daemon=True)
        self._logger.start()
        self._runner.send((sys.path, is_lean))

    def run(
        self,
        expand: bytes,
        options: Mapping[str, Any],
        most_workers: int,
        advance: Callable[[Advanced], None],
    ) -> None:
        """Run a job to its end, or raise its first error."""
        with suppress(ConnectionError):
            self._runner.send((expand, options, most_workers))
        is_finished = False
        # When the runner is done, what the workers said before that may still be waiting.
        while (ready := wait(self._connections, 0 if is_finished else 1)) or not is_finished:
            advance(Advanced())
            for connection in [connection for connection in self._connections if connection in ready]:
                try:
                    message = connection.recv()
                except (EOFError, ConnectionError):
                    if connection is self._runner:
                        raise WorkerError(
                            "The process that runs Beam has ended in the middle of a job."
                        ) from None
                    # The runner's process is about to say how this worker ended.
                    self._connections.remove(connection)
                    continue
                if isinstance(message, Failed):
                    raise message.error
                if isinstance(message, access.Request):
                    connection.send(access.resolve(message))
                elif isinstance(message, Advanced):
                    advance(message)
                is_finished |= isinstance(message, Finished)

    def kill(self) -> None:
        """End the whole group. This is safe in a signal handler and from any thread."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        """End the whole group, and release what it held."""
        self.kill()
        self._process.wait()
        self._logger.join(2)
        assert self._process.stdin is not None
        self._process.stdin.close()
        for connection in self._connections:
            connection.close()

    def _log_output(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            for line in output:
                log.info("%s", line.decode(errors="replace").rstrip())
