"""Queries on a real PostgreSQL."""

import dataclasses
import datetime as dt
import json
import re
import threading
import uuid
from decimal import Decimal

import psycopg
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError, StorageUnavailableError
from airflow_tfrecord.provider.hooks import use_connections
from airflow_tfrecord.sources.sql import postgres as reading
from airflow_tfrecord.stages.build import build
from airflow_tfrecord.stages.prepare import prepare_dataset
from airflow_tfrecord.staging.prepared import load_prepared
from tests.support.building import content_of, head, types
from tests.support.loopback import wait_until

PASSWORD = "p@ss word/%41"


@pytest.fixture(scope="module")
def server(postgres):
    with psycopg.connect(postgres.replace("+psycopg2", ""), autocommit=True) as connection:
        connection.execute("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN age AS integer")
        # Said to be stable, so that a query with it is still read in partitions.
        connection.execute(
            "CREATE FUNCTION wait() RETURNS text STABLE LANGUAGE plpgsql "
            "AS 'BEGIN RETURN pg_advisory_xact_lock_shared(1); END'"
        )
        connection.execute(f"CREATE USER guarded PASSWORD '{PASSWORD}'")
        yield connection


@pytest.fixture
def sql(postgres, server):
    return lambda query, **options: sources.SQL(query, **{"url": postgres, "key": "id"} | options)


@pytest.fixture
def rides(server):
    server.execute(
        "CREATE TABLE rides AS SELECT n AS id, CASE WHEN n % 10 > 0 THEN n % 97 END AS zone, "
        "md5(n::text) AS tag, CASE WHEN n % 50 = 0 THEN 'NaN' ELSE n / 3.0 END::float8 AS fare, 0 AS round, "
        "NULL::int AS blank FROM generate_series(1, 5000) AS n"
    )
    yield
    server.execute("DROP TABLE rides")


MICROS = 1_767_225_600 * 10**6
TYPES = [
    ("12.50::numeric(6, 2)", "float32", 12.5),
    ("sum(9007199254740993::bigint)", "int64", 9007199254740993),
    ("123456789012.25::numeric", "float64", 123456789012.25),
    ("'NaN'::numeric", "float32", None),
    ("123456789012345678901234567890::numeric", "text", "123456789012345678901234567890"),
    ("1234.5::money", "float32", 1234.5),
    ("'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid", "text", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("""'{"b":1, "a":[2]}'::json""", "text", '{"b":1, "a":[2]}'),
    ("""'{"b":1, "a":[2]}'::jsonb""", "text", '{"a": [2], "b": 1}'),
    ("ARRAY[1, 2]", "list of int64", [1, 2]),
    ("ARRAY[[1, 2, 3], [4, 5, 6]]", "list of list of int64", [[1, 2, 3], [4, 5, 6]]),
    ("ARRAY[1.5, 2]", "list of float32", [1.5, 2.0]),
    ("ARRAY['glad'::mood]", "list of text", ["glad"]),
    ("ARRAY['2026-01-01'::date]", "list of timestamp", [MICROS]),
    ("'2026-01-01 09:00+09'::timestamptz", "timestamp", MICROS),
    ("'2026-01-01 00:00:00.000001'::timestamp", "timestamp", MICROS + 1),
    ("'2026-01-01'::date", "timestamp", MICROS),
    ("'00:00:01'::time", "time", 10**6),
    ("'1 day 2 seconds'::interval", "duration", 86_402 * 10**6),
    ("7::age", "int64", 7),
    ("'ab'::char(4)", "text", "ab"),
    ("'007'::varchar", "text", "007"),
    ("'10.0.0.0/8'::cidr", "text", "10.0.0.0/8"),
    ("'\\x6869'::bytea", "bytes", "hi"),
    ("NULL::boolean", "float32", None),
]


def test_every_type_arrives_as_its_value(project, sql, postgres):
    columns = ", ".join(f'{value} AS "c ""{index}"""' for index, (value, _, _) in enumerate(TYPES))
    dataset = project.build(
        sql(f"SELECT 1 AS id, {columns}", url=f"{postgres}?options=-c%20TimeZone%3DAsia/Tokyo")
    )
    [row], found = head(dataset), types(dataset)
    assert [(value, found[f'c "{i}"'], row[f'c "{i}"']) for i, (value, _, _) in enumerate(TYPES)] == TYPES


@pytest.mark.parametrize("value", ["'infinity'::timestamptz", "'-infinity'::date", "ARRAY['infinity'::date]"])
def test_infinite_time_is_a_bad_record(project, sql, value):
    assert 'column "x" is infinite' in project.refusal(sql(f"SELECT 1 AS id, {value} AS x"))


def test_column_that_is_null_for_the_first_100_000_rows_has_the_type_of_the_rest(project, sql):
    late = "CASE WHEN id > 100000 THEN 0.5 END AS late"
    dataset = project.build(sql(f"SELECT id, {late} FROM generate_series(0, 100001) AS id"))
    assert (types(dataset)["late"], dataset.splits["train"].num_examples) == ("float32", 100_002)


def test_parameters_get_the_types_that_the_query_needs_and_stay_out_of_its_text(project, sql):
    hostile = "'); DROP TABLE x; -- \"\\ {%s}"
    conditions = {
        "'2026-01-01'::date < :": "2026-01-02",
        "'2026-01-01'::date + : = '2026-01-03'": 2,
        "'2026-01-01 00:00Z'::timestamptz = :": dt.datetime(
            2026, 1, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=1))
        ),
        ": IS NULL": None,
        "1 < :": 1.5,
        "2 IN :": [1, 2],
        "3 = ANY(:)": [3, None],
        "'abc'::char(3) = :": "abc",
        "0.1 = :": Decimal("0.1"),
        "'1 hour' = :": dt.timedelta(hours=1),
        "'\\x00ff' = :": b"\0\xff",
        "'00000000-0000-0000-0000-000000000001' = :": uuid.UUID(int=1),
        """'{"a": 1}'::jsonb @> :""": {"a": 1},
        ":": True,
    }
    where = " AND ".join(
        re.sub(r"(?<![:\w\"]):(?![:\w])", f":p{i}", each) for i, each in enumerate(conditions)
    )
    parameters = {f"p{i}": value for i, value in enumerate(conditions.values())} | {
        "text": hostile,
        "texts": [hostile],
    }
    columns = "1 AS id, :text AS text, :texts::text[] AS texts, current_query() AS sent"
    query = f"SELECT {columns} WHERE {where} LIMIT :p1"
    [row] = project.rows(sql(query, parameters=parameters))
    assert (row["text"], row["texts"], "DROP" in row["sent"]) == (hostile, [hostile], False)
    # Only COPY streams.
    assert row["sent"].startswith("COPY")


@pytest.mark.parametrize("column", ["id", "zone", "tag", "fare", "round", "blank"])
def test_partitions_lose_no_row(project, sql, rides, column):
    whole = content_of(project.build(sql("SELECT * FROM rides ORDER BY id DESC")))
    query = "SELECT * FROM rides WHERE id > :least"
    source = sql(query, parameters={"least": 0}, partition_by=column, partitions=7)
    assert content_of(project.build(source)) == whole


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT id FROM rides LIMIT 100", "Limit"),
        ("SELECT id FROM rides WHERE random() < 0.5", "random"),
        ("SELECT row_number() OVER () AS id FROM rides", "WindowAgg"),
        ("SELECT id, now() FROM rides", "now"),
    ],
)
def test_query_that_may_give_other_rows_each_time_is_run_once(project, sql, rides, caplog, query, reason):
    caplog.set_level("INFO", "airflow_tfrecord")
    project.build(sql(query, partition_by="id"))
    assert (f"with {reason}, each run" in caplog.text, "partitions of" in caplog.text) == (True, False)


def test_partitions_see_one_snapshot(project, sql, rides, server, monkeypatch):
    opening, writes = reading._Session.__init__, []

    def write_meanwhile(session, *arguments):
        writes.append(server.execute("UPDATE rides SET round = round + 1, zone = 96 - zone"))
        opening(session, *arguments)

    monkeypatch.setattr(reading._Session, "__init__", write_meanwhile)
    found = project.rows(sql("SELECT id, round, zone FROM rides", partition_by="zone", partitions=8))
    assert ([row["id"] for row in found], {row["round"] for row in found}) == (list(range(1, 5001)), {1})
    assert len(writes) == 4


@pytest.mark.parametrize("options", [{}, {"partition_by": "id"}])
def test_connection_that_is_cut_halfway_is_retried_from_a_new_moment(project, sql, rides, server, options):
    # The server sends a good part of the rows, and then waits at a lock.
    waits = "CASE WHEN id = 4000 THEN wait() END"
    query = f"SELECT id, round, repeat(tag, 200) AS text, {waits} AS waited FROM rides"
    spec = project.spec(sql(query, **options), shuffle=False)

    def cut():
        find = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'advisory'"
        [(pid,)] = wait_until(lambda: server.execute(find).fetchall())
        server.execute("SELECT pg_terminate_backend(%s), pg_advisory_unlock(1)", [pid])

    server.execute("SELECT pg_advisory_lock(1)")
    cutter = threading.Thread(target=cut)
    cutter.start()
    with Engine() as engine, pytest.raises(StorageUnavailableError, match="whole result"):
        prepare_dataset(spec, engine, attempt="same")
    cutter.join()
    server.execute("UPDATE rides SET round = 1")
    with Engine() as engine:
        retried = prepare_dataset(spec, engine, attempt="same")
    assert sum(unit.num_rows for unit in load_prepared(retried).sources[0].units) == 5000
    assert [row["round"] for row in head(build(spec))] == [1] * 5000
    others = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'airflow-tfrecord'"
    wait_until(lambda: not server.execute(others).fetchall(), 10)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM ride", 'relation "ride" does not exist'),
        ("WITH gone AS (DELETE FROM rides RETURNING *) SELECT * FROM gone", "refuses the query"),
    ],
)
def test_wrong_query_is_not_retried(project, sql, rides, query, message):
    assert message in project.refusal(sql(query), InvalidSpecError)


def test_query_that_fails_after_its_first_rows_says_why(project, sql, rides):
    source = sql("SELECT id / (4000 - id) AS x, id FROM rides")
    assert "division by zero" in project.refusal(source, StorageUnavailableError)


def test_connection_gives_its_password_and_its_extras(project, sql, server, monkeypatch):
    def source(password, **extra):
        connection = {
            "conn_type": "postgres",
            "host": "127.0.0.1",
            "port": server.info.port,
            "schema": "postgres",
        }
        connection |= {"login": "guarded", "password": password, "extra": {"cursor": "dictcursor", **extra}}
        monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(connection))
        return sql("SELECT 1 AS id, current_user::text AS me", url=None, conn_id="shop")

    use_connections()
    assert project.rows(source(PASSWORD)) == [{"id": 1, "me": "guarded"}]
    through_the_hook = source(PASSWORD, redshift=True)
    query = {
        "query": "SELECT :n AS id, '5%' AS text, current_query() LIKE 'COPY%' AS copy",
        "parameters": {"n": 1},
    }
    assert project.rows(dataclasses.replace(through_the_hook, **query)) == [
        {"id": 1, "text": "5%", "copy": False}
    ]
    assert "password authentication failed" in project.refusal(source("wrong"), StorageUnavailableError)
    assert "SSL" in project.refusal(source(PASSWORD, sslmode="require"), StorageUnavailableError)
