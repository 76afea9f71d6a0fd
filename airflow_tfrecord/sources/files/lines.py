"""Files of lines: dividing one between lines, and reading those."""

from collections.abc import Callable, Iterator

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.sources.files import byte_ranges, even_cuts
from airflow_tfrecord.sources.files.opening import open_range
from airflow_tfrecord.sources.files.utf8 import ReadUtf8
from airflow_tfrecord.sources.sizes import UNIT_BYTES
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES

_BLOCK_BYTES = 1 << 20


def divide_lines(whole: Unit, may_end: Callable[[bytes], bool] | None = None) -> list[Unit]:
    """Divide a plain UTF-8 file after lines: any, or those that ``may_end`` a unit."""
    cuts = []
    with open_range(whole, None) as file:
        for start in even_cuts(whole.files[0].size):
            stop = file.seek(start) + UNIT_BYTES
            line = file.readline(UNIT_BYTES)
            # The first is only the end of a line.
            while may_end and line.endswith(b"\n"):
                line = file.readline(max(0, stop - file.tell()))
                if may_end(line):
                    break
            if line.endswith(b"\n"):
                cuts.append(file.tell())
    return byte_ranges(whole, cuts)


def line_blocks(read: ReadUtf8, path: str, hint: str = "") -> Iterator[bytes]:
    """Yield the text in blocks of whole lines."""
    rest = b""
    # As much again while no line ends, but no further than the limit.
    while more := read(max(_BLOCK_BYTES, min(len(rest), MAX_RECORD_BYTES - len(rest)))):
        data = rest + more
        if (
            len(data) >= MAX_RECORD_BYTES
            and max(map(len, data.splitlines(keepends=True))) >= MAX_RECORD_BYTES
        ):
            raise BadInputError(
                f"{path} has a line longer than the limit of {MAX_RECORD_BYTES:,} bytes.{hint}"
            )
        # A carriage return at the very end may be half of a line's end.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        data, rest = data[:end], data[end:]
        yield data
    yield rest
