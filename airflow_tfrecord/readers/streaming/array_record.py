"""
Reading an ArrayRecord file in a process of its own.

Once a process has used the library, it crashes in any fork of that process, as a loader's workers are.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress


def read_from(path: str, start: int, step: int) -> Iterator[bytes]:
    """Yield the records from one on, read ``step`` at a time, or raise RuntimeError."""
    command = [sys.executable, "-P", __file__, path, str(start), str(step)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout is not None
            while child.stdout.peek(1):  # type: ignore[attr-defined]
                if isinstance(records := pickle.load(child.stdout), Exception):
                    raise records
                yield from records
            if child.wait():
                raise ChildProcessError(f"its reader ended with the status {child.returncode}")
        finally:
            child.kill()


def _send(path: str, start: int, step: int) -> None:
    from array_record.python.array_record_module import ArrayRecordReader

    try:
        file = ArrayRecordReader(path)
        if not file.ok():
            raise RuntimeError("its index is damaged")
        for first in range(start, count := file.num_records(), step):
            pickle.dump(file.read(first, min(count, first + step)), sys.stdout.buffer)
    except (RuntimeError, IndexError) as error:
        pickle.dump(RuntimeError(str(error)), sys.stdout.buffer)


if __name__ == "__main__":
    with suppress(BrokenPipeError, KeyboardInterrupt):
        _send(sys.argv[1], *map(int, sys.argv[2:]))
