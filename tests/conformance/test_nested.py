"""Whatever its shape, stock TFDS reads back what went in, and so does our own decoder."""

import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.support.building import Project, head, load

pytestmark = pytest.mark.engine("in_process")

SCALARS = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.int8(): st.integers(-128, 127),
    pa.float32(): st.floats(width=32, allow_nan=False, allow_infinity=False),
    pa.bool_(): st.booleans(),
    pa.string(): st.text(max_size=8),
}
NAMES = st.text("abXé_", min_size=1, max_size=2)


def types(depth):
    """An Example cannot hold a null in a list, and those outside lists have tests of their own."""
    scalars = st.sampled_from(list(SCALARS))
    if not depth:
        return scalars
    inner = types(depth - 1)
    structs = st.dictionaries(NAMES, inner, min_size=1, max_size=3).map(pa.struct)
    tensors = st.builds(pa.list_, scalars, st.integers(1, 3))
    return st.one_of(inner.map(pa.list_), structs, tensors, scalars)


def values(kind):
    if pa.types.is_struct(kind):
        return st.fixed_dictionaries({field.name: values(field.type) for field in kind})
    if pa.types.is_fixed_size_list(kind):
        return st.lists(values(kind.value_type), min_size=kind.list_size, max_size=kind.list_size)
    return st.lists(values(kind.value_type), max_size=3) if pa.types.is_list(kind) else SCALARS[kind]


@st.composite
def tables(draw):
    row = pa.struct({f"c{n}": draw(types(3)) for n in range(4)})
    return pa.Table.from_pylist(draw(st.lists(values(row), min_size=1, max_size=5)), pa.schema(row))


def by_field(value, kind):
    """TFDS gives a list of structs as a struct of lists."""
    if pa.types.is_struct(kind):
        return {field.name: by_field(value[field.name], field.type) for field in kind}
    if kind in SCALARS:
        return value.encode() if isinstance(value, str) else value
    return transposed([by_field(item, kind.value_type) for item in value], kind.value_type)


def transposed(items, kind):
    while kind not in SCALARS and not pa.types.is_struct(kind):
        kind = kind.value_type
    return (
        items if kind in SCALARS else {f.name: transposed([i[f.name] for i in items], f.type) for f in kind}
    )


@settings(max_examples=30, phases=[Phase.generate])
@given(tables())
def test_stock_tfds_and_head_read_any_nested_table(tmp_path_factory, table):
    project, row = Project(tmp_path_factory.mktemp("nested"), "in_process"), pa.struct(table.schema)
    dataset = project.ordered(project.parquet(table))
    assert load(dataset) == [by_field(each, row) for each in table.to_pylist()]
    assert pa.Table.from_pylist(head(dataset), table.schema) == table
