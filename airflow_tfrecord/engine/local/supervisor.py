"""The launcher's side of the child process: starting it and hearing from it."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from airflow_tfrecord.engine.local.child import Finished
from airflow_tfrecord.engine.process_group import ProcessGroup
from airflow_tfrecord.engine.reporting import Advanced, Failed
from airflow_tfrecord.errors import DatasetError, WorkerError
from airflow_tfrecord.storage import access

_BOOT = (
    "import sys; sys.path[0] = sys.argv.pop(1); from airflow_tfrecord.engine.local.child import main; main()"
)
_ENVIRONMENT = {
    "GRPC_VERBOSITY": "ERROR",
    # Otherwise glibc and Arrow give each large buffer back to the system, which has to clear the next one.
    "MIMALLOC_PURGE_DELAY": "-1",
    "MALLOC_MMAP_THRESHOLD_": str(64 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    # Opening a Parquet file makes thousands of small objects, of which glibc would keep only seven at hand.
    # Many more would slow a tokenizer down.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=64",
}
# The path of a socket may have about 100 bytes.
_LONGEST_FOLDER = 70


class ChildProcess(ProcessGroup):
    """Beam's local runner and its workers."""

    def __init__(self, workers: int, *, is_lean: bool) -> None:
        command = [sys.executable, "-c", _BOOT, str(Path(__file__).parents[3])]
        # The workers have the cores between them, so a tokenizer's own threads would only be in their way.
        threads = {"TOKENIZERS_PARALLELISM": "false"} if workers > 1 else {}
        super().__init__(command, threads | dict(os.environ) | _ENVIRONMENT, 1 + workers)
        self.is_lean = is_lean
        self._runner, self._connections = self.connections[0], list(self.connections)
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        # Only this user can enter it.
        self._sockets = tempfile.TemporaryDirectory(prefix="tfrecord-", dir=None if is_short else "/tmp")
        self._runner.send((sys.path, is_lean, self._sockets.name))

    def close(self) -> int:
        with self._sockets:
            return super().close()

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
                    connection.send(_resolved(message))
                elif isinstance(message, Advanced):
                    advance(message)
                is_finished |= isinstance(message, Finished)


def _resolved(request: access.Request) -> access.Access | DatasetError:
    """Leave an error to the worker, which may have credentials that are still good, or may ask again."""
    try:
        return access.resolve(request)
    except DatasetError as error:
        return error
