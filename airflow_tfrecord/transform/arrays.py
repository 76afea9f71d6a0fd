"""The few array operations that a graph is worked out with. Serving has the same in TensorFlow."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records import dictionary
from airflow_tfrecord.records.binary import BINARY, offsets_for


class Arrays:
    """The array operations, in NumPy. A column of strings is an Arrow array, and a constant is NumPy's."""

    def __init__(self) -> None:
        self._tables: dict[str, dict[bytes, int]] = {}

    def call(self, op: str, *arrays: Any) -> Any:
        if any(isinstance(array, pa.Array) for array in arrays):
            if (
                op == "where"
                and dictionary.is_encoded(arrays[1])
                and _is_constant(arrays[2])
                and np.ndim(arrays[0])
            ):
                return dictionary.filled(arrays[1], arrays[2].item(), ~arrays[0])
            typed = [_scalar(a.item()) if _is_constant(a) else dictionary.decoded(a) for a in arrays]
            return (
                pc.if_else(*typed)
                if op == "where"
                else getattr(pc, op)(*typed).to_numpy(zero_copy_only=False)
            )
        with np.errstate(all="ignore"):
            return getattr(np, op)(*arrays)

    def cast(self, array: Any, dtype: str) -> Any:
        with np.errstate(all="ignore"):
            return np.asarray(array).astype(dtype, copy=False)

    def as_text(self, integers: Any) -> Any:
        return pa.array(np.ravel(integers)).cast(pa.large_string()).cast(BINARY)

    def strings(self, array: Any) -> Any:
        return array if isinstance(array, pa.Array) else pa.array(np.ravel(array), BINARY)

    def take(self, table: Any, indexes: Any) -> Any:
        return table.take(indexes)

    def count(self, array: Any) -> Any:
        return len(array)

    def arange(self, count: Any) -> Any:
        return np.arange(count)

    def rows_of(self, lengths: Any) -> Any:
        """Return the row of each value of lists, and where each row starts."""
        return np.repeat(np.arange(len(lengths)), lengths), offsets_for(lengths)

    def same_lengths(self, first: Any, second: Any) -> None:
        if first is not second and not np.array_equal(first, second):
            raise BadInputError("The transform combines two lists that differ in length in some row.")

    def lookup(self, name: str, strings: Any, tokens: Any) -> Any:
        if name not in self._tables:
            self._tables[name] = {token: index for index, token in enumerate(tokens)}
        table = self._tables[name]
        return self._for_distinct(strings, lambda token: table.get(token, -1))

    def hash(self, strings: Any, buckets: int, key: list[int] | None) -> Any:
        import farmhash
        from siphash24 import siphash24

        if key is None:
            return self._for_distinct(strings, lambda token: farmhash.fingerprint64(token) % buckets)
        secret = b"".join(part.to_bytes(8, "little") for part in key)
        return self._for_distinct(
            strings, lambda token: int.from_bytes(siphash24(token, key=secret).digest(), "little") % buckets
        )

    def _for_distinct(self, strings: Any, function: Callable[[bytes], int]) -> Any:
        words = self.strings(strings).dictionary_encode()
        found = np.fromiter(map(function, words.dictionary.to_numpy(zero_copy_only=False)), np.int64).take(
            words.indices.to_numpy()
        )
        return found if isinstance(strings, pa.Array) else found.reshape(np.shape(strings))


def _is_constant(array: Any) -> bool:
    return not isinstance(array, pa.Array) and np.ndim(array) == 0


def _scalar(value: Any) -> pa.Scalar:
    return pa.scalar(value, BINARY if isinstance(value, bytes) else None)
