"""Running the user's own analyzers: a CombineFn on accumulators, or a PTransform in a pipeline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.transform.evaluation import Results
from airflow_tfrecord.transform.kinds import STRINGS, Kind


def combined(combine_fn: Any, rows: pa.Table) -> bytes:
    """Return the pickled accumulator of some rows."""
    with _set_up(combine_fn):
        accumulator = combine_fn.create_accumulator()
        for batch in rows.to_batches():
            columns = [column.to_pylist() for column in batch.columns]
            elements = list(zip(*columns, strict=True)) if columns[1:] else columns[0]
            accumulator = combine_fn.add_inputs(accumulator, elements)
        return cloudpickle.dumps(combine_fn.compact(accumulator))


def merged(combine_fn: Any, accumulators: Iterable[bytes]) -> bytes:
    """Merge pickled accumulators, in their order."""
    with _set_up(combine_fn):
        return cloudpickle.dumps(
            combine_fn.merge_accumulators([cloudpickle.loads(data) for data in accumulators])
        )


def combine_results(combine_fn: Any, accumulator: bytes, params: Mapping[str, Any]) -> Results:
    """Return a CombineFn's outputs."""
    with _set_up(combine_fn):
        output = combine_fn.extract_output(cloudpickle.loads(accumulator))
    declared = params["outputs"]
    outputs = list(output) if len(declared) > 1 and isinstance(output, list | tuple) else [output]
    check_count(outputs, declared)
    return {str(index): as_declared(each, *declared[index]) for index, each in enumerate(outputs)}


def check_count(outputs: Sequence[Any], declared: Sequence[Any]) -> None:
    """Refuse another number of outputs than was declared."""
    if len(outputs) != len(declared):
        raise InvalidSpecError(
            f"An analyzer of your own declares {len(declared)} outputs, but gives {len(outputs)}."
        )


def as_declared(output: Any, dtype: str, shape: Sequence[int | None]) -> pa.Array:
    """Check one output against its declaration, and return it flat."""
    try:
        array = np.asarray(output, object if dtype in STRINGS else None)
        fits = array.ndim == len(shape) and all(
            a in (None, b) for a, b in zip(shape, array.shape, strict=True)
        )
        if fits and dtype in STRINGS:
            return pa.array(array.ravel().tolist(), BINARY)
        if fits:
            return pa.array(array.ravel().astype(dtype, casting="same_kind" if array.size else "unsafe"))
    except (TypeError, ValueError):
        pass
    raise InvalidSpecError(
        f"An analyzer of your own declares {dtype} of shape {list(shape)}, but gives {output!r:.80}."
    )


def as_numpy(column: pa.Array, kind: Kind) -> Any:
    """Give an input to a PTransform: a row for each example or, of lists, their values end to end."""
    flat = (column.flatten() if kind.shape else column).to_numpy(zero_copy_only=False)
    return flat if None in kind.shape else flat.reshape(-1, *kind.shape)


@contextmanager
def _set_up(combine_fn: Any) -> Iterator[None]:
    combine_fn.setup()
    try:
        yield
    finally:
        combine_fn.teardown()
