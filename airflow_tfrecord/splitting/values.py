"""The values that rows are divided or compared by, read the same way however a file spells them."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.conform import converted
from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.invalid import InvalidValueError, invalid_reason
from airflow_tfrecord.schema.layout import FLOATS, Group, Leaf, describe
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.shuffle.keys import spelled

_LISTED = Spelling("cells", null_words=False, decimal=".")
# Text, which has not shown whether its day or its month comes first.
_DATES = Leaf("timestamp", connector="Text")


def leaf_for(name: str, columns: Group, setting: str, *, as_time: bool = False) -> Leaf:
    """Say how to read a column that a ``setting`` names, or refuse it."""
    if name not in columns.fields:
        raise no_such_column(name, columns.fields, setting)
    node = columns.fields[name]
    if isinstance(node, Leaf) and not node.shape and node.type != "image":
        if not as_time:
            return replace(node, type="float64") if node.type in FLOATS else node
        if node.is_integer:
            return replace(node, type="int64")
        if node.type in ("timestamp", "text"):
            return _DATES if node.type == "text" else node
    wanted = "times or integers" if as_time else "single values"
    raise InvalidSpecError(
        f'{setting} names "{name}", which is {describe(node)}. Derive {wanted} with steps.Select.'
    )


def values_in(batch: pa.RecordBatch, name: str, leaf: Leaf) -> pa.Array:
    """Return a column that has no gaps, or raise InvalidValueError with what is wrong with its first row."""
    if (values := values_or_nulls(batch, name, leaf)).null_count:
        raise InvalidValueError(invalid_reason(None, name, "is missing, so the row has no split"))
    return values


def values_or_nulls(batch: pa.RecordBatch, name: str, leaf: Leaf) -> pa.Array:
    """Return a column as its leaf's type, with no fill. A label is its name, as its id may change."""
    if (index := batch.schema.get_field_index(name)) < 0:
        return pa.nulls(len(batch), pa.int64())
    column, spelling = batch.column(index), Spelling.of(batch.schema.field(index))
    try:
        values = _converted(column, leaf, spelling)
        if leaf == _DATES and not values.equals(_converted(column, replace(leaf, day_first=True), spelling)):
            raise InvalidValueError("could have the day or the month first")
    except InvalidValueError as error:
        raise InvalidValueError(
            invalid_reason(arrays.python_values(column[:1])[0], name, str(error))
        ) from None
    return values


def listed_value(text: str, leaf: Leaf) -> bytes | None:
    """Spell a value of the user's as those of a column are, unless the column cannot hold it."""
    with suppress(InvalidValueError):
        return spelled(_converted(pa.array([text]), leaf, _LISTED))[0].as_py()
    return None


def _converted(column: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array:
    values = arrays.nan_as_null(converted(column, leaf, spelling))
    if not leaf.names:
        return values
    # The last stands for -1, which means "no label".
    return pa.array([*leaf.names, None]).take(pc.if_else(pc.less(values, 0), len(leaf.names), values))
