"""Reading text as UTF-8, which is what the parsers take."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa

from airflow_tfrecord.records.binary import cut
from airflow_tfrecord.sources.files.opening import codec_of, is_utf8, not_text, open_range, open_text
from airflow_tfrecord.sources.units import Unit

_MOST_BYTES = 4
# Returns whole characters: at least so many bytes of them, or all that are left.
ReadUtf8 = Callable[[int], bytes]


@contextmanager
def open_utf8(unit: Unit, encoding: str | None, *, checked: bool = True) -> Iterator[ReadUtf8]:
    """Open a unit. A large UTF-8 file is passed on as it is, and only ``checked`` to be that."""
    if unit.stop is None or not is_utf8(encoding) or codec_of(unit.name):
        with open_text(unit, encoding) as text:
            yield lambda count: text.read(count).encode()
        return
    try:
        with open_range(unit, None) as stream:
            assert isinstance(stream, io.BufferedReader)
            if unit.start == 0 and stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            yield partial(_read_utf8, stream, checked)
    except UnicodeError as error:
        raise not_text(unit, encoding, str(error)) from None


def _read_utf8(stream: io.BufferedReader, checked: bool, count: int) -> bytes:
    data = stream.read(count)
    for _ in range(_MOST_BYTES - 1):
        # These bytes continue a character.
        if b"\x80" <= stream.peek(1)[:1] < b"\xc0":
            data += stream.read(1)
    try:
        if checked:
            cut(data, np.array([0, len(data)])).cast(pa.large_string())
    except pa.ArrowInvalid:
        # Arrow is faster, but only Python says which byte is wrong.
        data.decode()
    return data
