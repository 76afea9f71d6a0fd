import gzip
import io
import json
import math
import re
from decimal import Decimal
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord import sources
from airflow_tfrecord.sources import files
from airflow_tfrecord.sources.json import values as json_values
from tests.support.building import load, types
from tests.support.stages import units_of

pytestmark = pytest.mark.engine("in_process")

RECORDS = [
    {"id": 2**63 - 1, "score": 1, "at": "1970-01-02", "tags": ["a"], "user": {"zip": "007"}},
    {"id": 2, "score": 0.5, "at": None, "tags": [], "user": {"zip": "12", "age": 3}},
]
ROWS = [
    {**RECORDS[0], "at": 86_400 * 10**6, "user": {"zip": "007", "age": None}},
    RECORDS[1],
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", LINES),
        ("t.jsonl", "\ufeff\n" + LINES.replace("\n", "\r\n \r\n").rstrip()),
        ("t.jsonl.gz", gzip.compress(LINES.encode())),
        ("t.json", "\ufeff " + json.dumps(RECORDS, indent=2)),
    ],
)
def test_lines_and_arrays_give_the_same_rows(project, name, content):
    assert project.rows(project.jsonl(content, name)) == ROWS


@pytest.mark.parametrize("text_first", [True, False])
def test_field_that_is_null_for_long_is_optional_text(project, text_first):
    lines = ['{"x": null, "n": 1}\n' * 120_000, '{"x": "late", "n": 2}\n']
    dataset = project.ordered(project.jsonl("".join(lines[::-1] if text_first else lines)))
    assert types(dataset)["x"] == "optional text"
    assert load(dataset, "train[:1]" if text_first else "train[-1:]") == [{"x": b"late", "n": 2}]


def test_field_of_numbers_and_text_has_to_be_declared(project):
    source = project.jsonl('{"x": 1}\n{"x": "n/a?"}\n{"x": "3"}\n')
    assert 'Column "x" holds values that no one type fits' in project.refusal(source)
    assert project.column(source, features={"x": "text"})[1] == ["1", "n/a?", "3"]
    assert project.column(source, features={"x": "int64"}, max_bad_records=1)[1] == [1, 3]


@pytest.mark.parametrize(("declared", "value"), [("label", "cat"), ("text", "cat"), ("int64", 3)])
def test_nan_from_pandas_is_missing_where_no_float_is_declared(project, declared, value):
    source = project.jsonl(f'{{"x": {json.dumps(value)}}}\n{{"x": NaN}}\n')
    assert project.column(source, features={"x": declared})[1] == [value, None]


def test_field_of_lists_and_scalars_is_refused(project):
    assert "mixes lists and single values" in project.refusal(project.jsonl('{"x": 1}\n{"x": [1]}\n'))


def test_broken_lines_are_bad_records(project):
    source = project.jsonl('{"x": 1}\n{"x": \n5\n{"x": "\\ud800"}\n{"x": 2}\n')
    message = project.refusal(source)
    assert all(f"row {row}: " in message for row in (2, 3, 4))
    assert project.rows(source, max_bad_records=3) == [{"x": 1}, {"x": 2}]


def test_array_that_is_cut_off_is_refused(project):
    assert "not one whole JSON array" in project.refusal(project.jsonl('[{"x": 1}, {"x"'), max_bad_records=5)


def test_other_encoding_needs_the_option(project):
    content = '{"x": "é"}'.encode("utf-16")
    assert "encoding" in project.refusal(project.jsonl(content))
    assert project.rows(project.jsonl(content, encoding="utf-16")) == [{"x": "é"}]


def test_large_file_is_divided_between_lines(project, monkeypatch):
    monkeypatch.setattr(files, "UNIT_BYTES", 500)
    monkeypatch.setattr("airflow_tfrecord.sources.files.lines.UNIT_BYTES", 500)
    source = project.jsonl("".join(f'{{"x": {n}}}\n' for n in range(300)))
    assert len(units_of(source)) > 5
    assert project.column(source)[1] == list(range(300))


DOCUMENT = {"version": 2, "data": {"rows": [{"n": n} for n in range(3)], "tags": [{"a": 1}]}}


@pytest.mark.parametrize("indent", [None, 2])
def test_document_that_wraps_its_rows_needs_the_field(project, indent):
    content = json.dumps(DOCUMENT, indent=indent)
    assert 'field="data/rows"' in project.refusal(project.jsonl(content, "a.json"))
    assert project.rows(project.jsonl(content, "a.json", field="data/rows")) == DOCUMENT["data"]["rows"]
    assert project.rows(project.jsonl(content, "a.json", field="")) == [DOCUMENT]


def test_folder_of_documents_gives_one_example_each_with_a_note(project):
    for name in ("a.json", "b.json"):
        folder = project.file(name, json.dumps(DOCUMENT)).parent
    dataset = project.build(sources.JSONLines(folder))
    assert dataset.splits["train"].num_examples == 2
    assert ['field="data/rows"' in note for note in dataset.notes] == [True]


def test_document_without_the_field_is_refused_and_an_empty_list_is_not(project):
    pages = '{"rows": [{"n": 1}]}\n{"rows": []}\n'
    assert project.rows(project.jsonl(pages, field="rows")) == [{"n": 1}]
    assert 'without a list "rows"' in project.refusal(project.jsonl(pages + '{"Rows": []}', field="rows"))


def test_objects_that_span_lines_are_read(project):
    assert project.rows(project.jsonl("\n".join(json.dumps(record, indent=1) for record in RECORDS))) == ROWS


@pytest.mark.parametrize("start", ['{"x": 1,\n', '{"x": 1,\n ', '{"x": [\n', '{"x":\n'])
def test_broken_first_line_is_one_bad_record(project, start):
    assert project.rows(project.jsonl(start + '{"x": 2}\n'), max_bad_records=1) == [{"x": 2}]


def test_nan_in_an_array_is_missing(project):
    source = project.jsonl('[{"x": 1.5}, {"x": NaN}, {"x": -Infinity}]', "a.json")
    assert project.column(source) == ("float32", [1.5, None, "-Infinity"])


@given(
    st.lists(st.text('NaInfity"\\ ') | st.sampled_from(["NaN", "Infinity", math.nan, math.inf, -math.inf])),
    st.integers(1, 40),
)
def test_constants_are_told_from_text_wherever_a_chunk_ends(values, size):
    with mock.patch.object(json_values, "_CHUNK_CHARACTERS", size):
        found = list(json_values.from_array(io.StringIO(json.dumps(values)), "a.json"))
    assert [float(v) if isinstance(v, Decimal) else v for v in found] == [
        v if v == v else None for v in values
    ]


def test_value_past_the_limit_is_refused_before_it_is_read_whole(project, monkeypatch):
    monkeypatch.setattr(json_values, "MAX_RECORD_BYTES", 1000)
    monkeypatch.setattr("airflow_tfrecord.sources.files.lines.MAX_RECORD_BYTES", 1000)
    source = project.jsonl(json.dumps([{"x": "a" * 300_000}]), "a.json")
    assert "longer than the limit of 1,000 bytes" in project.refusal(source)


def test_numbers_in_quotes_stay_text_and_the_note_names_the_declaration(project):
    rows = [{"total": "12.5", "n": "3", "ok": "true", "zip": "007", "code": "1"}] * 9
    source = project.jsonl("\n".join(map(json.dumps, [*rows, {**rows[0], "total": "8", "code": "1b"}])))
    dataset = project.build(source)
    assert set(types(dataset).values()) == {"text"}
    features = json.loads(re.search(r"features=(.*)\.", dataset.notes[0])[1])
    assert features == {"total": "float32", "n": "int64", "ok": "bool"}
    assert project.rows(source, features=features)[-1] == {
        "total": 8,
        "n": 3,
        "ok": True,
        "zip": "007",
        "code": "1b",
    }


@pytest.mark.parametrize("shape", ["{}\n{{}}\n", "[{}, {{}}]"], ids=["lines", "array"])
@pytest.mark.parametrize(
    ("row", "problem"),
    [('{"x": 1, "x": 2}', 'two values for "x"'), (r'{"x": "a\ud83db"}', "not valid Unicode")],
)
def test_what_a_parser_would_change_is_refused(project, shape, row, problem):
    assert problem in project.refusal(project.jsonl(shape.format(row), "t.json"))


def test_whole_surrogate_pair_and_a_repeated_equal_value_are_read(project):
    source = project.jsonl(r'[{"x": "\ud83d\ude00\\ud83d", "n": 1, "n": 1}]', "t.json")
    assert project.rows(source) == [{"x": "😀\\ud83d", "n": 1}]


def test_nan_among_the_floats_of_lines_is_missing(project):
    assert project.column(project.jsonl('{"x": 1.5}\n{"x": NaN}\n'), fill={"x": 0})[1] == [1.5, 0]


@pytest.mark.parametrize(
    "document",
    [
        {"x": {"0": 1, "1": 2}, "y": {"0": 3, "1": 4}},
        {"x": [1, 2], "y": [3, 4]},
        {"columns": ["x"], "data": [[1]]},
    ],
)
def test_one_document_that_is_a_table_is_refused(project, document):
    assert 'orient="records"' in project.refusal(project.jsonl(json.dumps(document), "t.json"))
    assert len(project.rows(project.jsonl(json.dumps(document), "t.json", field=""))) == 1
