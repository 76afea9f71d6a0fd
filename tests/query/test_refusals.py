"""A query that is wrong, unsafe or not repeatable is refused, and early."""

import pytest

from airflow_tfrecord import sources, steps
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.scan import Scanner
from tests.support.building import head

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def tables(project):
    return {"t": project.csv("id,u,x\n1,1,0.5\n2,1,0.5\n"), "p": project.parquet({"u": [1], "plan": ["a"]})}


@pytest.fixture
def no_scan(monkeypatch):
    monkeypatch.setattr(Scanner, "scan", lambda *_, **__: pytest.fail("A table was read."))


@pytest.mark.usefixtures("no_scan")
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELEC id FROM t, p", "is not DuckDB's SQL"),
        ("FROM t, p; FROM t", "has to be one SELECT"),
        ("COPY (FROM t, p) TO 'out.csv'", "has to be one SELECT"),
        ("INSTALL httpfs", "has to be one SELECT"),
        ("WITH d AS (DELETE FROM p RETURNING *) FROM t, d", "a statement that is no SELECT"),
        ("PIVOT (FROM t, p) ON plan USING sum(x)", "list its values with IN"),
        ("FROM t, p, read_csv('other.csv')", "read_csv(), but it sees only its tables"),
        ("FROM t, p, 'other.csv'", 'has no table "other.csv"'),
        ("FROM t, p, information_schema.tables", "has no table"),
        ("FROM t, p, query('SELECT random()')", "query(), but it sees only its tables"),
        ("FROM t", 'does not use its table "p"'),
        ("SELECT id, random() AS r FROM t, p", "random(), which would give another result each time"),
        ("SELECT id, now() AS r FROM t, p", "Pass a time as a parameter"),
        ("SELECT id, current_date AS r FROM t, p", "current_date"),
        ("SELECT id, current_setting('memory_limit') AS r FROM t, p", "current_setting()"),
        ("SELECT id, t.rowid AS r FROM t, p", "rowid"),
        ("SELECT id, list(x) AS l FROM t, p GROUP BY id", "Write list(x ORDER BY ...)"),
        ("SELECT id, any_value(x) AS l FROM t, p GROUP BY id", "any_value() without an order"),
        ("SELECT id, json_group_array(x) AS l FROM t, p GROUP BY id", "Write to_json(list(x ORDER BY"),
        ("SELECT id, array(SELECT plan FROM p) AS l FROM t", "without an order"),
        ("SELECT id FROM t, p LIMIT 1", "Write ORDER BY before it"),
        ("SELECT id FROM (FROM t OFFSET 1), p", "Write ORDER BY before it"),
        ("SELECT DISTINCT ON (x) id FROM t, p", "DISTINCT ON without an order"),
        ("SELECT row_number() OVER () AS id FROM t, p", "Write OVER (... ORDER BY ...)"),
        ("SELECT id, sum(x) OVER (ROWS 1 PRECEDING) AS s FROM t, p", "Write OVER (... ORDER BY ...)"),
        ("SELECT id FROM t, p USING SAMPLE 1", "steps.Sample"),
        ("SELECT id FROM t POSITIONAL JOIN p", "Join them ON a column"),
        ("SELECT id FROM t, p WHERE x > $least", "has no value for the parameter $least"),
        ("SELECT id, plna FROM t, p", 'Referenced column "plna" not found'),
        ("SELECT id, t.y FROM t, p", "It sees t(id, u, x); p("),
        ("SELECT id, nosuch(x) AS y FROM t, p", "nosuch does not exist"),
        ("SELECT id, u FROM t, p", "Ambiguous reference"),
        ("SELECT id, x FROM t, p GROUP BY id", "GROUP BY clause"),
        ("FROM t JOIN p ON t.u = p.u", 'two columns the name "u"'),
        ("SELECT id, x + 1 FROM t, p", "Item 2 of the Query's SELECT has no name"),
        ("SELECT x FROM t, p", '"id"'),
    ],
)
def test_it_is_refused_before_a_table_is_read(project, tables, query, expected):
    assert expected in project.refusal(sources.Query(query, tables=tables, key="id"), InvalidSpecError)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, sum(x) OVER () AS s, rank() OVER (PARTITION BY plan) AS r FROM t, p",
        "SELECT id, sum(x) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS s FROM t, p",
        "SELECT id, array(SELECT plan FROM p ORDER BY plan) AS l FROM t",
        "SELECT id, lag(x, 1, 0) OVER w AS l FROM t, p WINDOW w AS (ORDER BY id);",
        "SELECT id, n FROM t, p, range(1) r(n) ORDER BY id LIMIT 2 -- the end",
        "SELECT id, x FROM t WHERE EXISTS (SELECT * FROM p)",
        "SELECT a AS id FROM t AS s(a, b, c) NATURAL JOIN (SELECT u AS b FROM p)",
        "SELECT ID AS id, P.PLAN FROM T, P",
        "SELECT id, t AS whole FROM t, p",
        "SELECT id, COLUMNS('^pl') FROM t, p",
        "PIVOT (SELECT id, plan, x FROM t, p) ON plan IN ('a') USING sum(x)",
        "SELECT id, value FROM t UNPIVOT (value FOR name IN (x)), p",
        "WITH RECURSIVE r AS (SELECT 1 AS id UNION ALL SELECT id + 1 FROM r WHERE id < 2) SELECT id FROM r "
        "SEMI JOIN t USING (id), p",
    ],
)
def test_an_ordinary_query_is_not_refused(project, tables, query):
    assert sorted(
        row["id"] for row in head(project.build(sources.Query(query, tables=tables, key="id")))
    ) == [1, 2]


def test_a_column_that_only_a_later_file_has_is_no_mistake(project):
    project.csv("id\n1\n", "t/1.csv")
    project.csv("id,zip\n2,10\n3,N1\n", "t/2.csv")
    query = "SELECT id FROM t WHERE lower(zip) = 'n1'"
    built = project.build(sources.Query(query, tables={"t": sources.CSV(project.folder / "in/t")}, key="id"))
    assert head(built) == [{"id": 3}]


def test_a_table_without_a_header_is_scanned_first_and_the_others_not_at_all(project, tables, monkeypatch):
    titles, scan = [], Scanner.scan
    monkeypatch.setattr(
        Scanner, "scan", lambda self, title, *rest: titles.append(title) or scan(self, title, *rest)
    )
    query = sources.Query(
        "SELECT id, nosuch FROM t, j", tables={"t": tables["t"], "j": project.jsonl('{"a": 1}')}, key="id"
    )
    assert "nosuch" in project.refusal(query, InvalidSpecError)
    assert titles == ["Reading train, table j"]


def test_a_parameter_stays_a_value(project, tables):
    def ids(condition, value):
        query = f"SELECT id, 'é' AS e FROM t JOIN p USING (u) WHERE {condition}"
        source = sources.Query(query, tables=tables, key="id", parameters={"v": value}, partition_by="u")
        return sorted(row["id"] for row in head(project.build(source)))

    assert ids("plan != $v AND $v != ''", "a' OR '1' = '1") == [1, 2]
    assert ids("id IN $v", [2, 3]) == [2]
    assert ids("DATE '2026-01-01' + id::INT > $v", "2026-01-02") == [2]
    assert ids("id > $v::DOUBLE", "1.6") == [2]
    with pytest.raises(InvalidSpecError, match=r"Write \$v::DOUBLE"):
        ids("id > $v", "1.6")


def test_a_value_on_which_the_query_fails_is_named(project, tables):
    query = sources.Query("SELECT id, plan::INT AS n FROM t, p", tables=tables, key="id")
    assert "The Query fails: Could not convert string 'a'" in project.refusal(query)


def test_wrong_settings_are_refused_where_they_are_written(project, tables):
    with pytest.raises(InvalidSpecError, match="Query needs a key"):
        sources.Query("FROM t", tables=tables)
    with pytest.raises(InvalidSpecError, match="is not a source"):
        sources.Query("FROM t", tables={"t": "t.csv"}, key="id")
    query = sources.Query("SELECT id FROM t, p", tables=tables, key="id", partition_by="user")
    assert "partition_by" in project.refusal(query, InvalidSpecError)
    balanced = sources.CSV(tables["t"].path, steps=[steps.Balance("u")])
    source = sources.Query("FROM t", tables={"t": balanced}, key="id")
    assert "Move it to the Query's steps" in project.refusal(
        None, InvalidSpecError, source=source, ratios={"train": 1, "test": 1}
    )
