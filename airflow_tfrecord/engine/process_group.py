"""A child process in a group of its own, which ends when its parent does."""

import logging
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe

log = logging.getLogger(__name__)


class ProcessGroup:
    """
    The parent's side. What the child prints is logged.

    The descriptors of the ``sockets`` to the child follow the ``command`` as its last arguments.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], sockets: int) -> None:
        self.connections, theirs = zip(*(Pipe() for _ in range(sockets)), strict=True)
        descriptors = [connection.fileno() for connection in theirs]
        self._process = subprocess.Popen(
            [*command, *map(str, descriptors)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            start_new_session=True,
            env={**environment, "PYTHONUNBUFFERED": "1"},
        )
        for connection in theirs:
            connection.close()
        self._logger = threading.Thread(target=self._log_output, daemon=True)
        self._logger.start()

    def terminate(self) -> None:
        """Ask the child to stop. This is safe in a signal handler and from any thread."""
        self._process.terminate()

    def kill(self) -> None:
        """End the whole group. This is safe in a signal handler and from any thread."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> int:
        """End the whole group, release what it held, and return the child's exit status."""
        self.kill()
        status = self._process.wait()
        self._logger.join(2)
        assert self._process.stdin is not None
        self._process.stdin.close()
        for connection in self.connections:
            connection.close()
        return status

    def _log_output(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            for line in output:
                log.info("%s", line.decode(errors="replace").rstrip())


def take_lifeline() -> int:
    """In the child, return the pipe from the parent, and leave others an empty standard input."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return lifeline


def end_group_with(lifeline: int) -> None:
    """End this whole process group when the parent's end of the pipe closes, as even SIGKILL makes it."""

    def wait() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()
