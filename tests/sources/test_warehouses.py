"""BigQuery's real hook and client against a stand-in for its server, and a stand-in for Databricks' hook."""

import json
import sys
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import duckdb
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider.hooks import use_connections
from tests.support.connections import service_account

pytestmark = pytest.mark.engine("in_process")
BIG = 1234567890123456789
FIELDS = [
    {"name": "id", "type": "NUMERIC"},
    {"name": "day", "type": "DATE"},
    {"name": "tags", "type": "STRING", "mode": "REPEATED"},
]


class BigQuery(BaseHTTPRequestHandler):
    """Answers every query with two pages of one row each."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/token":
            return self.reply({"access_token": "token", "expires_in": 3600})
        self.server.queries.append(query := json.loads(body))
        if "nothing" in query["query"]:
            return self.reply({"error": {"code": 400, "message": "Unrecognized name: nothing"}}, 400)
        return self.page(BIG, pageToken="next")

    def do_GET(self):
        self.page(BIG + 1, status={"state": "DONE"}, configuration={"query": {}})

    def page(self, number, **more):
        row = {"f": [{"v": str(number)}, {"v": "1970-01-02"}, {"v": [{"v": "a"}]}]}
        job = {"jobReference": {"projectId": "shop", "jobId": "1", "location": "EU"}, "jobComplete": True}
        self.reply({**job, "schema": {"fields": FIELDS}, "totalRows": "2", "rows": [row], **more})

    def reply(self, document, status=200):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(params=["google_cloud_platform", "gcpbigquery"])
def bigquery(request, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), BigQuery) as server:
        server.queries, url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        extra = {"keyfile_dict": json.dumps(service_account(f"{url}/token") | {"project_id": "shop"})}
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps({"conn_type": request.param, "extra": extra}))
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", url)
        use_connections()
        yield server
        server.shutdown()


def test_bigquery_gets_googlesql_with_typed_parameters_and_gives_every_page(project, bigquery):
    query = r"SELECT * FROM `a:day` WHERE day <= :day AND note != '5% \' :day' AND id IN :ids # :day"
    source = sources.SQL(query, conn_id="lake", key="id", parameters={"day": date(2026, 1, 2), "ids": [7]})
    assert project.rows(source) == [{"id": n, "day": 86_400 * 10**6, "tags": ["a"]} for n in (BIG, BIG + 1)]
    [sent] = bigquery.queries
    assert sent["query"] == query.replace("<= :day", "<= @p1").replace(":ids", "(@p2)")
    assert sent["useLegacySql"] is False
    assert [(p["parameterType"]["type"], p["parameterValue"]["value"]) for p in sent["queryParameters"]] == [
        ("DATE", "2026-01-02"),
        ("INT64", "7"),
    ]
    wrong = sources.SQL("SELECT nothing", conn_id="lake", key="id")
    assert "Unrecognized name" in project.refusal(wrong, InvalidSpecError)


def test_databricks_connection_gets_the_hook_for_sql_and_a_session_in_utc(project, monkeypatch):
    statements = []

    class Cursor:
        def execute(self, text, *_):
            statements.append(text)
            self.rest = duckdb.sql("SELECT range AS id FROM range(10000)").to_arrow_table()

        def fetchmany_arrow(self, count):
            some, self.rest = self.rest[:count], self.rest[count:]
            return some

        def close(self):
            pass

    hook = SimpleNamespace(get_records=None, get_conn=lambda: SimpleNamespace(cursor=Cursor))
    module = SimpleNamespace(DatabricksSqlHook={"lake": hook}.get)
    monkeypatch.setitem(sys.modules, "airflow.providers.databricks.hooks.databricks_sql", module)
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps({"conn_type": "databricks"}))
    use_connections()
    dataset = project.build(sources.SQL("SELECT raw:id FROM t", conn_id="lake", key="id"))
    assert (dataset.splits["train"].num_examples, statements) == (
        10_000,
        ["SET TIME ZONE 'UTC'", "SELECT raw:id FROM t"],
    )
