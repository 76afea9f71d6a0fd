"""Queries on SQLite. tests/system has those on PostgreSQL."""

import json
import sqlite3
import sys
import types as modules

import duckdb
import pytest

from airflow_tfrecord import export, sources
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import EmptySplitError, InvalidSpecError, StorageUnavailableError
from airflow_tfrecord.provider.hooks import use_connections
from airflow_tfrecord.sources import connections
from airflow_tfrecord.sources.sql.query import Query
from airflow_tfrecord.stages.prepare import prepare_dataset
from airflow_tfrecord.steps.select import Select
from tests.support.building import content_of, files_of, head, types

pytestmark = pytest.mark.engine("in_process")

ROWS = [(n, f"city {n % 7}", None if n % 5 else n / 4, bytes([n % 256])) for n in range(300)]


@pytest.fixture
def database(project):
    with sqlite3.connect(project.folder / "shop.db") as connection:
        connection.execute("CREATE TABLE rides (id INTEGER, city TEXT, fare REAL, photo BLOB)")
        connection.executemany("INSERT INTO rides VALUES (?, ?, ?, ?)", ROWS)
    return connection


@pytest.fixture
def sql(project, database):
    return lambda query, **options: sources.SQL(
        query, **{"url": f"sqlite:///{project.folder}/shop.db", "key": "id"} | options
    )


def test_bytes_are_those_of_a_file_with_the_same_rows_in_whatever_order_they_arrive(project, sql):
    table = dict(zip(("id", "city", "fare", "photo"), map(list, zip(*ROWS, strict=True)), strict=True))
    settings = {"ratios": {"train": 3, "test": 1}, "features": {"city": "label"}}
    expected = content_of(project.build(source=project.parquet(table, key="id"), **settings))
    for source in (
        sql("SELECT * FROM rides ORDER BY random();"),
        sql("SELECT * FROM rides", partition_by="fare", partitions=3),
    ):
        assert content_of(project.build(source=source, **settings)) == expected
    exports = [
        export(source=sql("SELECT * FROM rides ORDER BY random()"), output=project.folder / name)
        for name in "ab"
    ]
    assert files_of(exports[0]) == files_of(exports[1])
    assert [row["id"] for row in head(exports[0], None)] == list(range(300))


def test_column_that_is_null_for_the_first_100_000_rows_has_the_type_of_the_rest(project, sql):
    counting = "WITH RECURSIVE c(id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM c WHERE id < 100001)"
    dataset = project.build(sql(f"{counting} SELECT id, CASE WHEN id > 100000 THEN 0.5 END AS late FROM c"))
    assert (types(dataset)["late"], dataset.splits["train"].num_examples) == ("float32", 100_002)


def test_parameters_are_bound_and_not_stored(project, sql):
    hostile = "x' OR '1' = '1"
    query = "SELECT id, ':id %s ?' AS text, :note AS note FROM rides WHERE id IN :ids OR city = :note -- :not"
    source = sql(
        query, parameters={"ids": [3, 4], "note": hostile}, steps=[Select("id", "text", "length(note) AS n")]
    )
    dataset = project.ordered(source)
    assert head(dataset) == [{"id": n, "text": ":id %s ?", "n": len(hostile)} for n in (3, 4)]
    manifest = json.loads(files_of(dataset)["manifest.json"])
    assert manifest["inputs"][0]["source"].keys() == {"kind", "query", "key", "steps"}
    assert (hostile in repr(source), "shop.db" in repr(source)) == (False, False)


@pytest.mark.parametrize(
    ("text", "parameters", "bound", "values"),
    [
        ("a = :a::date AND b = :a", {"a": 1}, "a = $1::date AND b = $2", [1, 1]),
        ("f(:a) + g( :a, 1)", {"a": 1}, "f($1) + g( $2, 1)", [1, 1]),
        ("a in (:a) AND b = ANY(:a)", {"a": [1, 2]}, "a in ($1, $2) AND b = ANY($3)", [1, 2, [1, 2]]),
        ("a IN (:a, 2)", {"a": 1}, "a IN ($1, 2)", [1]),
        ("""'it''s :a;' ":b" E'\\' :c' $x$ :d $x$ /* :e */ v:f w[1:g]; -- end""", {}, None, []),
    ],
)
def test_parameters_are_found_where_the_database_would_see_them(text, parameters, bound, values):
    query = Query.parse(text, parameters)
    assert (query.text("${}".format), query.values) == (bound or text.removesuffix("; -- end"), values)


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("mysql", """'it\\'s :a', ":a", `:a` # it's :a; b\n, ?"""),
        ("postgres", r"'c:\' || ?, b #> '{:a}'"),
        ("snowflake", 'raw:a, raw:b:a, "raw":a, parse_json(b):a, b : c, ?'),
        ("databricks", "raw:a.b, `raw`:a, raw:['a'], ?"),
        ("tsql", "[it's :a], ?"),
        ("unheard_of", "':a', ?"),
    ],
)
def test_each_dialect_has_its_own_strings_comments_and_paths(dialect, text):
    assert (
        Query.parse(f"SELECT {text.replace('?', ':a')}", {"a": 1}, dialect).text(lambda _: "?")
        == f"SELECT {text}"
    )


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("SELECT * FROM ride", {}, "refuses the query: no such table: ride"),
        ("SELECT 1 WHERE 1 NOT IN (:a)", {"parameters": {"a": "[1]"}}, "text instead of a list"),
        ("SELECT 1", {"url": "postgresql://me:p@hunter2@127.0.0.1:1/shop"}, "as %40"),
        ("SELECT :a", {}, "refuses the query"),
        ("SELECT 'a", {}, "does not end"),
        ("SELECT 1", {"parameters": {"a": 1}}, "the query has no :a"),
        ("SELECT 1; DROP TABLE rides", {}, "one statement"),
        ("DELETE FROM rides", {}, "must be a SELECT"),
        ("SELECT 1", {"url": "nosuch://me:hunter2@host"}, "needs a SQLAlchemy dialect"),
        ("SELECT 1", {"url": "me:hunter2@host"}, "must be a SQLAlchemy URL"),
        ("SELECT 1", {"url": None, "conn_id": "shop"}, "only in an Airflow task"),
    ],
)
def test_wrong_query_is_not_retried_and_changes_nothing(project, sql, database, query, options, message):
    found = project.refusal(sql(query, **options), InvalidSpecError)
    assert (message in found, "hunter2" in found) == (True, False)
    assert database.execute("SELECT count(*) FROM rides").fetchall() == [(300,)]


def test_result_that_cannot_be_a_dataset_says_why(project, sql):
    assert "is empty" in project.refusal(sql("SELECT * FROM rides WHERE 0"), EmptySplitError)
    assert 'two columns named "id"' in project.refusal(sql("SELECT id, id FROM rides"))
    assert "DISTINCT ON" in project.refusal(sql("SELECT 1 AS id FROM rides"))
    assert "DISTINCT ON" in project.refusal(sql("SELECT 1"), InvalidSpecError, on_duplicate="first")
    assert 'the query, key "0": "city 0" in column "city"' in project.refusal(
        sql("SELECT * FROM rides"), features={"city": "int64"}
    )


@pytest.mark.parametrize(
    "options",
    [
        {"key": None},
        {"url": None},
        {"conn_id": "both"},
        {"partitions": 2},
        {"partition_by": "a", "partitions": 0},
        {"url": b"hunter2"},
        {"parameters": ["hunter2"]},
    ],
)
def test_wrong_argument_is_refused_at_once(sql, options):
    with pytest.raises(InvalidSpecError) as raised:
        sql("SELECT 1", **options)
    assert "hunter2" not in str(raised.value)


def test_retry_keeps_a_whole_result_and_a_fresh_start_does_not(project, sql, database):
    spec = project.spec(sql("SELECT * FROM rides"))
    with Engine() as engine:
        first = prepare_dataset(spec, engine, attempt="first")
        with database:
            database.execute("DELETE FROM rides WHERE id = 0")
        assert (
            prepare_dataset(spec, engine, attempt="first")
            == first
            != prepare_dataset(spec, engine, attempt="cleared")
        )


def test_connection_is_opened_by_its_own_hook(project, sql, monkeypatch):
    monkeypatch.setenv(
        "AIRFLOW_CONN_SHOP", json.dumps({"conn_type": "sqlite", "host": f"{project.folder}/shop.db"})
    )
    monkeypatch.setenv("AIRFLOW_CONN_WEB", json.dumps({"conn_type": "http"}))
    monkeypatch.setenv("AIRFLOW_CONN_ODD", json.dumps({"conn_type": "odd"}))
    use_connections()
    source = sql("SELECT id FROM rides WHERE id < :n", url=None, conn_id="shop", parameters={"n": 2})
    assert project.rows(source) == [{"id": 0}, {"id": 1}]
    for conn_id, message in ("web", "has no SQL hook"), ("odd", "Install the Airflow provider"):
        assert message in project.refusal(sql("SELECT 1", url=None, conn_id=conn_id), InvalidSpecError)


def with_hook(connect):
    hook = modules.SimpleNamespace(get_conn=connect, get_records=None)
    connections.look_up_with(
        lambda _: modules.SimpleNamespace(
            get_hook=lambda: hook, conn_type="own", password="hunter2", extra_dejson={}
        )
    )


def test_driver_that_has_arrow_batches_keeps_its_types(project):
    with_hook(duckdb.connect)
    source = sources.SQL(
        "SELECT 1 AS id, NULL::BOOL AS x, :a AS y", conn_id="duck", key="id", parameters={"a": "%"}
    )
    assert types(project.build(source)) == {"id": "int64", "x": "float32", "y": "text"}


def test_failure_to_connect_is_retried_and_shows_no_password(project):
    def connect():
        raise OSError("no route with password=hunter2 to db://me:other@host")

    with_hook(connect)
    with pytest.raises(StorageUnavailableError, match=r"password=\*\*\* to db://me:\*\*\*@host") as raised:
        project.build(sources.SQL("SELECT 1", conn_id="own", key="id"))
    assert raised.value.__suppress_context__


def test_postgresql_without_its_driver_names_the_extra(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    source = sources.SQL("SELECT 1", url="postgresql://127.0.0.1:1/shop", key="id")
    assert 'extra "postgres"' in project.refusal(source, InvalidSpecError)
