"""Filtering and deriving with DuckDB's expressions."""

import datetime as dt
import json

import numpy as np
import pendulum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_tfrecord import export, sources
from airflow_tfrecord.errors import EmptySplitError, InvalidSpecError
from airflow_tfrecord.sources.parquet import reading
from airflow_tfrecord.steps.select import Select
from airflow_tfrecord.steps.where import Where
from tests.support.building import Project, content_of, files_of, head, load, types
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

RIDES = [
    {"id": 1, "miles": 2, "fare": 9.0, "city": "Oslo", "note": "a"},
    {"id": 2, "miles": 0, "fare": 3.5, "city": "Lima", "note": None},
    {"id": 3, "miles": None, "fare": None, "city": "Pune", "note": "c"},
    {"id": 4, "miles": 4, "fare": 10.0, "city": "O'Hare", "note": "d"},
]


@pytest.fixture(params=["parquet", "csv", "jsonl", "generator"])
def rides(request, project):
    def made(*steps, **options):
        if request.param == "parquet":
            return project.parquet(pa.Table.from_pylist(RIDES), steps=steps, **options)
        if request.param == "jsonl":
            return project.jsonl("\n".join(map(json.dumps, RIDES)), steps=steps, **options)
        if request.param == "generator":
            return sources.Generator(lambda: [(row["id"], row) for row in RIDES], steps=steps)
        lines = [RIDES[0], *(["" if v is None else str(v) for v in row.values()] for row in RIDES)]
        return project.csv("\n".join(map(",".join, lines)), steps=steps, **options)

    return made


def test_result_is_that_of_a_table_that_was_filtered_and_derived_beforehand(project, rides):
    steps = Where("miles > 0"), Select("* EXCLUDE (note)", "fare / miles AS rate")
    done = pa.Table.from_pylist([r | {"rate": r["fare"] / r["miles"]} for r in RIDES if r["miles"]]).drop(
        "note"
    )
    found = project.build(rides(*steps, key="id"))
    assert content_of(found) == content_of(project.build(project.parquet(done, "done.parquet", key="id")))
    assert types(found)["miles"] == "int64"
    assert json.loads(files_of(found)["manifest.json"])["inputs"][0]["source"]["steps"] == [
        {"kind": "Where", "condition": "miles > 0"},
        {"kind": "Select", "expressions": ["* EXCLUDE (note)", "fare / miles AS rate"]},
    ]


def test_parameters_are_bound(project, rides):
    where = Where(
        "city = $city OR city IN $others", parameters={"city": "O'Hare", "others": ["' OR true --", "Lima"]}
    )
    assert project.column(rides(where), "id") == ("int64", [2, 4])


def test_every_form_of_select(project, rides):
    select = Select(
        "* EXCLUDE (NOTE, fare) REPLACE (upper(city) || '''' AS city) RENAME (id AS ride)",
        "miles * 2 AS miles",
        "Fare",
        "fare + 1 AS tipped",
        "tipped * 2 AS twice",
        "city.lower() AS town -- a comment",
        "7 AS seven",
    )
    assert project.rows(rides(Where("id = 1"), select, Where("ride < twice"))) == [
        {
            "ride": 1,
            "city": "OSLO'",
            "miles": 4,
            "fare": 9.0,
            "tipped": 10.0,
            "twice": 20.0,
            "town": "oslo",
            "seven": 7,
        }
    ]


@pytest.mark.parametrize("key", [None, "id"])
def test_row_keeps_its_key_and_so_its_split_and_its_place(project, key):
    table = {"id": range(200), "copy": range(200)}
    ratios = {"train": 1, "test": 1}
    whole = project.build(source=project.parquet(table, key=key), ratios=ratios)
    steps = [Where("id % 3 = 0 AND id < 150"), Select("copy" if key else "*")]
    some = project.build(source=project.parquet(table, key=key, steps=steps), ratios=ratios)
    for split in ratios:
        kept = [row["id"] for row in head(whole, split) if row["id"] % 3 == 0 and row["id"] < 150]
        assert [row["copy"] for row in head(some, split)] == kept


def test_key_may_be_derived_or_be_missing_in_rows_that_are_filtered_out(project):
    steps = [Where("text IS NOT NULL"), Select("lower(text) AS text")]
    source = project.parquet({"text": ["Hi", None, "hi", "b"]}, key="text", steps=steps)
    assert sorted(row["text"] for row in head(project.build(source, on_duplicate="first"))) == ["b", "hi"]


def test_columns_that_are_passed_on_keep_their_types_and_declarations(project):
    table = {
        "large": pa.array([2**64 - 1], pa.uint64()),
        "vector": pa.array([[1.0, 2.0]], pa.list_(pa.float32(), 2)),
        "at": pa.array([dt.time(1)]),
    }
    stepped = project.build(project.parquet(table, steps=[Where("vector[1] = 1"), Select("*")]))
    assert content_of(stepped) == content_of(project.build(project.parquet(table)))
    source = project.csv("zip,n\n1.50,1\n2.0,2\n", steps=[Where("n = 1"), Select("zip AS x")])
    assert project.column(source, features={"x": "text"}) == ("text", ["1.50"])


def test_cells_are_numbers_and_times_in_an_expression(project):
    table = "day;end;price\n31.01.2024;01.02.2024;1.234,5\n01.03.2024;31.03.2024;2,5\n"
    steps = [
        Where("day < $day", parameters={"day": dt.date(2024, 2, 1)}),
        Select("price * 2 AS p", '"end" - day AS took'),
    ]
    dataset = project.build(project.csv(table, steps=steps))
    assert (head(dataset), types(dataset)["took"]) == ([{"p": 2469.0, "took": 86_400 * 10**6}], "duration")
    unclear = project.csv("day\n01/02/2024\n", steps=[Where("day > '2024-01-15'")])
    assert "could have the day or the month first" in project.refusal(unclear)


def test_field_or_column_that_some_files_lack_is_null_there(project):
    project.file("t/a.jsonl", '{"id": 1, "user": {"name": "a"}}\n')
    project.file("t/b.jsonl", '{"id": 2, "user": {"land": "PE"}, "tags": [{"n": 1}]}\n{"id": 3}\n')
    steps = [Select("id", "user.land", "len(tags) AS n", "list_transform(tags, lambda t: t.n + 1) AS more")]
    assert project.rows(sources.JSONLines(project.folder / "in/t", steps=steps)) == [
        {"id": 1, "land": None, "n": None, "more": []},
        {"id": 2, "land": "PE", "n": 1, "more": [2]},
        {"id": 3, "land": None, "n": None, "more": []},
    ]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Where("mils > 0"), 'Where("mils > 0"): there is no column "mils". Did you mean "miles"?'),
        (Select("mils"), 'Select("mils"): there is no column "mils".'),
        (Select("* EXCLUDE (notes)"), 'there is no column "notes".'),
        (Select("city + 1 AS x"), 'Select("city + 1 AS x"): No function matches'),
    ],
)
def test_wrong_expression_names_the_step_and_every_column(project, rides, step, message):
    found = project.refusal(rides(step, Select("id")), InvalidSpecError)
    assert message in found
    assert all(f'"{name}"' in found.partition("The columns are")[2] for name in RIDES[0])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Where("miles >"), "is not a DuckDB expression"),
        (Where("true; SELECT 1"), "more than one expression"),
        (Where("true FROM read_csv('x') --"), "is not a DuckDB expression"),
        (Select("id, miles"), "more than one expression"),
        (Select("miles + 1"), "has no name"),
        (Select("id", "miles AS id"), 'two columns the name "id"'),
        (Select("sum(miles) AS x"), "one row at a time"),
        (Select("unnest([1]) AS x"), "one row at a time"),
        (Select("row_number() OVER () AS x"), "window function"),
        (Where("id IN (SELECT * FROM 'other.csv')"), "subquery"),
        (Where("random() < 0.5"), "another result each time"),
        (Select("ago(INTERVAL 1 DAY) AS x"), "another result each time"),
        (Where("id = $n"), "no value for the parameter $n"),
        (Where("id = 1", parameters={"n": 1}), "does not use the parameter $n"),
    ],
)
def test_what_no_data_could_make_right_is_refused_before_any_is_read(project, step, message):
    assert message in project.refusal(sources.CSV("nowhere.csv", steps=[step]), InvalidSpecError)


def test_condition_has_to_be_true_or_false_and_the_same_each_day(project):
    for condition, message in ("x", "not true or false"), ("x < year(current_date)", "another result"):
        assert message in project.refusal(
            project.parquet({"x": [1]}, steps=[Where(condition)]), InvalidSpecError
        )
    assert "leave no row" in project.refusal(
        project.parquet({"x": [1]}, steps=[Where("x > 1")]), EmptySplitError
    )


def test_row_on_which_an_expression_fails_is_a_bad_record(project):
    source = project.parquet({"x": ["0", "1", "one", "3"]}, steps=[Where("x != '0'"), Select("x::INT AS x")])
    assert """row 3: Select("x::INT AS x") fails: Could not convert string 'one'""" in project.refusal(source)
    dataset = project.ordered(source, max_bad_records=1)
    assert (head(dataset), dataset.bad_records) == ([{"x": 1}, {"x": 3}], 1)


def test_column_that_nothing_needs_is_not_read(project):
    steps = [Where("n > 0"), Select("* EXCLUDE (big)")]
    source = project.parquet({"n": [0, 1], "big": [0.5, None], "kept": [1.5, None]}, steps=steps)
    chunk = pq.read_metadata(source.path).row_group(0).column(1)
    data = bytearray(source.path.read_bytes())
    start = chunk.dictionary_page_offset
    data[start : start + chunk.total_compressed_size] = b"\xff" * chunk.total_compressed_size
    source.path.write_bytes(data)
    assert project.rows(source) == [{"n": 1, "kept": None}]
    assert "cannot be read as Parquet" in project.refusal(sources.Parquet(source.path))


def test_steps_follow_map_batches_and_take_a_sources_features_along(project):
    mapped = project.csv(
        "n\n1\n2\n", map_batches=lambda b: b.append_column("m", b["n"]), steps=[Where("m = 2")]
    )
    assert project.rows(mapped) == [{"m": 2, "n": 2}]
    for name in ("cat", "dog", "eel"):
        project.file(f"pets/{name}/1.png", picture("PNG"))
    steps = [Where("label != 'dog'"), Select("image AS x", "label AS y")]
    dataset = project.ordered(sources.ImageFolder(project.folder / "in/pets", steps=steps))
    assert types(dataset) == {"x": "image[?, ?, 3]", "y": "label of 2 classes"}
    assert [row["y"] for row in load(dataset)] == [0, 1]


def test_export_takes_steps(project):
    source = project.csv("n\n1\n2\n", steps=[Where("n = 2")])
    files = export(source=source, output=project.folder / "out").files
    again = sources.TFRecord(files, steps=[Select("n + 1 AS n")])
    assert head(export(source=again, output=project.folder / "again"), None) == [{"n": 3}]


def test_cache_is_hit_by_the_same_steps_alone(project, caplog):
    caplog.set_level("INFO", "airflow_tfrecord")
    path = project.parquet({"x": [1, 2, 3]}).path
    for least, hits, values in (1, 0, [2, 3]), (2, 0, [3]), (1, 1, [2, 3]):
        source = sources.Parquet(path, steps=[Where("x > $least", parameters={"least": least})])
        assert project.column(source, cache_dir=project.folder / "cache") == ("int64", values)
        assert caplog.text.count("Encoding train: kept 1 of 1") == hits


@settings(max_examples=8)
@given(st.lists(st.one_of(st.none(), st.integers(-3, 3)), min_size=1, max_size=12), st.integers(1, 5))
def test_result_does_not_depend_on_the_batches(tmp_path_factory, values, batch_rows):
    project = Project(tmp_path_factory.mktemp("batches"), "in_process")
    steps = [Where("x IS NULL OR x != 0"), Select("x", "6 // x AS y")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BATCH_ROWS", batch_rows)
        found = project.rows(project.parquet({"x": [1, *values]}, steps=steps))
    assert found == [{"x": x, "y": x and 6 // x} for x in [1, *values] if x != 0]


def test_text_that_a_template_made_of_a_number_or_a_list_never_keeps_the_wrong_rows(project):
    def kept(condition, value):
        table = {"stars": [2, 3], "tag": ["2.40", "2.4"]}
        return project.column(
            project.parquet(table, steps=[Where(condition, parameters={"x": value})]), "stars"
        )[1]

    assert (
        kept("stars >= $x::DOUBLE", "2.4")
        == kept("stars >= $x", "3")
        == kept("tag = $x::VARCHAR", "2.4")
        == [3]
    )
    assert kept("tag LIKE $x", "2.4") == [3]
    with pytest.raises(InvalidSpecError, match=r"Write \$x::DOUBLE"):
        kept("stars >= $x", "2.4")
    for condition in ("tag IN $x", "tag NOT IN ($x)"):
        with pytest.raises(InvalidSpecError, match="text instead of a list"):
            kept(condition, "['2.40']")


def test_parameters_may_come_from_numpy_or_pendulum(project):
    parameters = {
        "x": np.float64(1.5),
        "all": np.array([1, 2]),
        "t": pendulum.datetime(2026, 1, 1, tz="Asia/Tokyo"),
    }
    where = Where("x > $x AND x IN $all AND $t = TIMESTAMPTZ '2025-12-31 15:00Z'", parameters=parameters)
    assert project.column(project.parquet({"x": [1, 2, 3]}, steps=[where]))[1] == [2]
    odd = Where("x = $x", parameters={"x": object()})
    assert "only plain values" in project.refusal(project.parquet({"x": [1]}, steps=[odd]), InvalidSpecError)


def test_age_up_to_today_is_refused_and_up_to_a_date_is_not(project):
    table = {"born": [dt.datetime(2000, 1, 1)]}
    for expression in ("age(born) AS x", "born.age() AS x"):
        assert "another result" in project.refusal(
            project.parquet(table, steps=[Select(expression)]), InvalidSpecError
        )
    years = Select("year(age(TIMESTAMP '2026-01-01', born)) AS x")
    assert project.column(project.parquet(table, steps=[years]))[1] == [26]
