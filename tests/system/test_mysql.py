"""A real MySQL server that is not in UTC, through two drivers, by Airflow's hook and by a URL."""

import json
import os
import subprocess
import tempfile
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta, timezone

import pymysql
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider.hooks import use_connections
from tests.support.building import files_of, head, types
from tests.support.loopback import free_port, wait_until

pytestmark = pytest.mark.engine("in_process")
pymysql.install_as_MySQLdb()

BIG = 1234567890123456789
TABLE = [
    "CREATE DATABASE shop",
    "CREATE USER reader IDENTIFIED BY 'hunter2'",
    "GRANT ALL ON shop.* TO reader",
    "SET time_zone = '+00:00', sql_mode = ''",
    """CREATE TABLE shop.rides (
        id DECIMAL(20, 0), day DATE, seen TIMESTAMP NULL, tags SET('wet', 'cold'), flags BIT(10),
        fare DECIMAL(6, 2), about JSON, photo BLOB, took TIME
    ) ENGINE = MyISAM""",
    f"""INSERT INTO shop.rides VALUES
        ({BIG}, '2026-01-31', '2026-01-31 23:30:00', 'cold,wet', b'1000000001', 2.5, '{{"a": 1}}',
            x'ff', '01:00'),
        ({BIG + 1}, '0000-00-00', '2026-02-01 00:30:00', '', b'0', 3, '[]', '', '00:00')""",
]


@pytest.fixture(scope="module")
def port():
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        # It runs as root only if it is told to.
        server = [
            "mysqld",
            "--no-defaults",
            f"--datadir={folder}/data",
            *["--user=root"] * (os.geteuid() == 0),
        ]
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        options = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--mysqlx=OFF"]

        def connect():
            with suppress(pymysql.OperationalError):
                return pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True)

        with subprocess.Popen([*server, *options, "--default-time-zone=-05:00"]) as process:
            try:
                with closing(wait_until(connect, 120, every=0.2)) as connection:
                    for statement in TABLE:
                        connection.cursor().execute(statement)
                yield port
            finally:
                process.kill()


@pytest.fixture(params=["mysql+pymysql", "mysql+mysqlconnector", "mysqlclient", "mysql-connector-python"])
def sql(request, port, monkeypatch):
    if "+" in request.param:
        where = {"url": f"{request.param}://reader:hunter2@127.0.0.1:{port}/shop"}
    else:
        fields = {"conn_type": "mysql", "host": "127.0.0.1", "port": port, "schema": "shop"}
        fields |= {"login": "reader", "password": "hunter2", "extra": {"client": request.param}}
        monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(fields))
        use_connections()
        where = {"conn_id": "shop"}
    return lambda query, **parameters: sources.SQL(query, key="id", parameters=parameters, **where)


def microseconds(*moment):
    return int(datetime(*moment, tzinfo=UTC).timestamp()) * 10**6


def test_each_type_is_what_the_table_holds(project, sql):
    dataset = project.ordered(sql("SELECT * FROM rides"))
    assert {name: [row[name] for row in head(dataset)] for name in types(dataset)} == {
        "id": [BIG, BIG + 1],
        "day": [microseconds(2026, 1, 31), None],
        "seen": [microseconds(2026, 1, 31, 23, 30), microseconds(2026, 2, 1, 0, 30)],
        "tags": ["wet,cold", ""],
        "flags": [513, 0],
        "fare": [2.5, 3],
        "about": ['{"a": 1}', "[]"],
        "photo": [{"base64": "/w=="}, ""],
        "took": [3600 * 10**6, 0],
    }
    assert "hunter2" not in str(files_of(dataset))


@pytest.mark.parametrize("end", ["2026-02-01", datetime(2026, 2, 1, 9, tzinfo=timezone(timedelta(hours=9)))])
def test_cut_off_by_time_is_in_utc(project, sql, end):
    assert project.rows(sql("SELECT id FROM rides WHERE seen < :end", end=end)) == [{"id": BIG}]


def test_text_of_the_query_reaches_the_server_as_it_is(project, sql):
    query = r"""
        SELECT id, DATE_FORMAT(seen, '%Y-%m %i:%s') AS month, id % 10 AS digit, '100%%' AS signs, # it's :ids
            'it\'s :ids' AS quoted, :word AS word
        FROM rides WHERE id IN :ids
    """
    [row] = project.rows(sql(query, ids=[BIG, 1], word="5% '%s' \\"))
    texts = {"month": "2026-01 30:00", "signs": "100%%", "quoted": "it's :ids", "word": "5% '%s' \\"}
    assert row == {"id": BIG, "digit": 9, **texts}


@pytest.mark.parametrize("query", ["SELECT nothing FROM rides", "SELECT * FROM ride", "DELETE FROM rides"])
def test_wrong_query_is_not_retried_and_changes_nothing(project, sql, query):
    assert "refuses the query" in project.refusal(sql(query), InvalidSpecError)
    assert len(project.rows(sql("SELECT id FROM rides"))) == 2
