"""The quick ways to read plain text give just what the rules for all text give."""

import io
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from airflow_tfrecord import sources
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema import scalars
from airflow_tfrecord.schema.inference import evidence, profile, thinning
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources import batching
from airflow_tfrecord.sources.files.lines import line_blocks
from airflow_tfrecord.sources.files.utf8 import open_utf8
from airflow_tfrecord.sources.json import flat
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.storage.location import Location


def unit_of(data):
    """A part of a large file, which is fetched already."""
    return Unit("t", root=Location("/"), files=(InputFile("t", len(data), ""),), stop=len(data), content=data)


@given(st.text(st.sampled_from("a\r\né東😀\ufeff")), st.integers(0, 5))
def test_text_is_read_in_whole_characters(text, count):
    with open_utf8(unit_of(text.encode()), None) as read:
        parts = [read(count), *iter(lambda: read(count + 1), b"")]
    assert "".join(map(bytes.decode, parts)) == text.removeprefix("\ufeff")
    assert all(len(part) >= count for part in parts[:-1])


@pytest.mark.parametrize("wrong", [b"\xe9", b"\x80" * 99, b"\xed\xa0\x80", b"\xe6\x9d"])
def test_part_that_is_not_utf8_is_refused(wrong):
    with pytest.raises(BadInputError, match="is not UTF-8 text"):  # noqa: SIM117
        with open_utf8(unit_of(b"abc" + wrong), None) as read:
            list(iter(lambda: read(2), b""))


NUMBERS = st.one_of(
    st.integers(-(2**64), 2**64).map(str),
    st.integers(-2000, 2000).map(str),
    st.builds("{:.{}f}".format, st.floats(-1e3, 1e3) | st.floats(-1e9, 1e9), st.integers(1, 4)),
    st.builds("{:.{}e}".format, st.floats(-1e60, 1e60) | st.floats(-1e-40, 1e-40), st.integers(0, 4)),
)
INTEGERS = st.integers(-(2**63), 2**63 - 1).map(str) | st.sampled_from(["7", "007", "0x1F", "-0", "+5"])
ODD_CELLS = st.sampled_from(
    ["NA", " 1", "007", "1,5", "1,234", "1.234.567", "1e5", "-0", "true", "x", "2024-01-31"]
)
SPELLINGS = st.builds(
    Spelling,
    st.sampled_from(["cells", "json"]),
    semicolons=st.booleans(),
    decimal=st.sampled_from([None, ".", ","]),
)


@settings(max_examples=120)
@given(
    st.lists(NUMBERS | NUMBERS | ODD_CELLS, min_size=9, max_size=40) | st.lists(INTEGERS, min_size=9),
    SPELLINGS,
    st.booleans(),
)
def test_thinning_changes_no_sign_and_no_example_of_it(cells, spelling, declared):
    found = []
    for few in (0, 99):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(thinning, "_FEW_CELLS", few)
            if few:
                patch.setattr(evidence, "_start_as_numbers", lambda *_: False)
            found.append(evidence.evidence_in(pa.array(cells), spelling, declared=declared))
    assert found[0] == found[1]


ARROWS_OWN = [
    "1.",
    ".5",
    "-.5e1",
    "+1",
    "007",
    "1E5",
    "1e999",
    "inf",
    "-Infinity",
    "NaN",
    "nan(1)",
    "0x1p3",
    None,
]


@settings(max_examples=150)
@example(["1.5", "+9007199254740993"], Spelling("cells"), Leaf("float64"))
@given(
    st.lists(NUMBERS | st.sampled_from(ARROWS_OWN), min_size=1, max_size=3),
    SPELLINGS,
    st.builds(Leaf, st.sampled_from(["float32", "float64"]), decimal=st.sampled_from(".,")),
)
def test_arrows_cast_gives_the_floats_that_the_patterns_give(cells, spelling, leaf):
    def converted():
        try:
            return repr(scalars.convert(pa.array(cells, pa.string()), leaf, spelling).to_pylist())
        except InvalidValueError as error:
            return str(error)

    quick = converted()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scalars, "as_arrow_reads", lambda *_: None)
        assert quick == converted()


@given(st.lists(st.text(st.sampled_from("USRüé€£$₹東 15."), min_size=1, max_size=12), min_size=1, max_size=6))
@example(["US$ 1,234.50", "R$ 12345.00", "Z€12345678", "Zürich 1234", "naïve 12345", "€ 12345678"])
def test_no_amount_or_number_is_taken_for_plain_text(texts):
    def profiled():
        column = pa.array(texts)
        batch = pa.record_batch([column], pa.schema([Spelling("cells").field("x", column)]))
        found = profile.profile_batch(batch, "", {}).fields["x"]
        return found.currencies, +Counter(found.looks)

    quick = profiled()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(profile, "are_plainly_text", lambda cells: np.zeros(len(cells), np.bool_))
        assert quick == profiled()


@given(st.lists(st.sampled_from([b"{}", b" ", b"x", b"\n", b"\r", b"\r\n"])).map(b"".join), st.integers(1, 5))
def test_blocks_hold_whole_lines(text, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("airflow_tfrecord.sources.files.lines._BLOCK_BYTES", size)
        blocks = list(line_blocks(io.BytesIO(text).read, ""))
    assert [line for block in blocks for line in block.splitlines(True)] == text.splitlines(True)
    found = flat._Lines(text)
    assert [found[at] for at in range(len(found))] == [line for line in text.splitlines(True) if line.strip()]


PLAIN = {
    "id": st.integers(-(2**63), 2**63 - 1),
    "x": st.floats(allow_nan=False, allow_infinity=False) | st.integers(-3, 2**70) | st.just(2.0) | st.none(),
    "é": st.text(max_size=4) | st.just("2024-01-31") | st.none(),
    "flag": st.booleans(),
    "never": st.none(),
}
ROWS = st.builds(
    json.dumps,
    st.fixed_dictionaries(PLAIN) | st.fixed_dictionaries({}, optional=dict(reversed(PLAIN.items()))),
    ensure_ascii=st.booleans(),
)
ODD_LINES = [
    *('{"x": NaN}', '{"x": Inf}', '{"x": 1e999}', '{"x": -0}', '{"id": 1.0}', '{"id": 9223372036854775808}'),
    *(
        '{"id": 1, "id": 2}',
        '{"x": null, "x": 2.5}',
        '{"never": null, "never": null}',
        '{"never": 1}',
        '{"new": 1}',
    ),
    *(
        '{"é": "\\ud800"}',
        '{"é": "\\udc00"}',
        '{"é": 1}',
        '{"é": "a\tb"}',
        '{"flag": 1}',
        '{"x": "1"}',
        '{"x": [1]}',
    ),
    *(
        '{"id": 1}{"id": 2}',
        '{"id":\n1}',
        '{"id": 1}{"id":\n1}',
        '{"id":\r1}',
        '{"id": 01}',
        '{"id": 1,}',
        "{}",
    ),
    *("", " ", "\u2003", "null", "[1]", ' {"id": 1} ', '\ufeff{"id": 1}'),
]


def read_with(lines, columns, fewest):
    with pytest.MonkeyPatch.context() as patch:
        for module in (flat, batching):
            patch.setattr(module, "BATCH_BYTES", 1500)
        patch.setattr("airflow_tfrecord.sources.files.lines._BLOCK_BYTES", 700)
        patch.setattr(flat, "_FEWEST_LINES", fewest)
        patch.setattr(flat, "_SAMPLE_LINES", 2)
        items = sources.JSONLines("t", columns=columns).read_file(unit_of("\n".join(lines).encode()))
        found = {}
        for item in items:
            if isinstance(item, Rows):
                found |= zip(item.numbers.tolist(), map(typed_cells, item.batch.to_pylist()), strict=True)
            else:
                found[getattr(item, "row", item)] = item
        return found


def typed_cells(row):
    """A column of several types is a struct, with a field for each."""
    cells = {
        n: next((v for v in c.values() if v is not None), None) if isinstance(c, dict) else c
        for n, c in row.items()
    }
    return {name: repr(cell) for name, cell in cells.items() if cell is not None}


@settings(max_examples=150)
@given(
    st.lists(ROWS | ROWS | ROWS | st.sampled_from(ODD_LINES), max_size=40),
    st.sampled_from([None, ["x", "é"]]),
)
@example([json.dumps({"id": n}) for n in range(100)], ["x"])
def test_arrow_reads_the_values_that_python_does(lines, columns):
    assert read_with(lines, columns, 2) == read_with(lines, columns, 10**9)


@pytest.mark.parametrize("odd", ODD_LINES)
def test_odd_line_among_plain_ones_is_read_as_python_reads_it(odd, monkeypatch):
    lines = [
        json.dumps({"id": n, "x": n / 7 + 0.01, "é": "a", "flag": True, "never": None}) for n in range(30)
    ]
    lines.insert(8, odd)
    taken, add = [], batching.Batcher.add_columns
    monkeypatch.setattr(batching.Batcher, "add_columns", lambda *given: taken.append(1) or add(*given))
    assert read_with(lines, None, 2) == read_with(lines, None, 10**9)
    assert taken


def test_long_lines_are_not_read_far_ahead(monkeypatch):
    monkeypatch.setattr(flat, "BATCH_BYTES", 10_000)
    monkeypatch.setattr(batching, "BATCH_BYTES", 1500)
    blocks = iter([json.dumps({"x": "x" * 1000}).encode() + b"\n"] * 100)
    batches = flat.batch_lines(
        blocks, batching.Batcher(Spelling(), {}, keyed=False), bool, lambda lines: map(json.loads, lines)
    )
    assert sum(len(next(batches)) for _ in range(10)) == 20
    assert len(list(blocks)) >= 100 - 20 - 5
