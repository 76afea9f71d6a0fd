"""With partition_by, a query gives what it gives without, or is refused."""

import random

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_tfrecord import sources, steps
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.query.binding import bind
from tests.support.building import content_of

pytestmark = pytest.mark.engine("in_process")


def _table(seed, count, *names):
    draw = random.Random(seed)
    values = {name: [draw.choice([None, 0, 1, 2, 3, 4, 5]) for _ in range(count)] for name in names}
    return pa.table({name: pa.array(own, pa.int64()) for name, own in values.items()})


TABLES = {"a": _table(1, 25, "u", "x"), "b": _table(2, 9, "u", "x"), "w": _table(3, 6, "k", "x")}
DATABASE = duckdb.connect(config={"threads": 1})


def rows_of(query, keep=lambda u: True):
    for name, table in TABLES.items():
        mask = list(map(keep, table["u"].to_pylist())) if "u" in table.column_names else None
        DATABASE.register(name, table.filter(mask) if mask else table)
    return DATABASE.execute(query).fetchall()


def is_accepted(query):
    source = sources.Query(
        query,
        tables=dict.fromkeys(TABLES, sources.CSV("t")),
        key="k",
        partition_by="u",
        steps=[steps.Sample(1)],
    )
    try:
        bind(source, {name: [table.schema] for name, table in TABLES.items()})
    except InvalidSpecError as error:
        assert "partition_by sends those" in str(error)  # noqa: PT017
        return False
    return True


def is_right_in_partitions(query):
    parts = [rows_of(query, lambda u, own=own: u in own) for own in ([None], [0, 3], [1], [2, 4, 5])]
    return sorted((row for part in parts for row in part), key=repr) == sorted(rows_of(query), key=repr)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT x FROM a",
        "SELECT a.x, b.x AS y FROM a JOIN b USING (u)",
        "SELECT a.x, b.x AS y FROM a, b WHERE a.x > b.x AND b.u = a.u",
        "SELECT a.x, w.x AS y FROM a LEFT JOIN w ON a.x < w.k",
        "SELECT a.x, w.x AS y FROM w RIGHT JOIN a ON a.x = w.k",
        "SELECT a.x, b.x AS y FROM a ASOF LEFT JOIN b ON a.u = b.u AND a.x >= b.x",
        "SELECT a.x, w.x AS y FROM a ASOF JOIN w ON a.x >= w.x",
        "SELECT u, count(*) AS n FROM a FULL JOIN b USING (u) GROUP BY u",
        "SELECT v, sum(x) AS n FROM (SELECT u AS v, x FROM a UNION ALL FROM b) GROUP BY ALL",
        "SELECT u, x, count(*) AS n FROM a GROUP BY u, ROLLUP (x)",
        "SELECT x, rank() OVER (PARTITION BY u, x % 2 ORDER BY x) AS r FROM a QUALIFY r = 1",
        "SELECT DISTINCT ON (u) u, x FROM a ORDER BY u, x",
        "FROM a EXCEPT FROM b",
        "FROM a UNION FROM b",
        "FROM a ANTI JOIN b USING (u)",
        "FROM a WHERE u IN (SELECT u FROM b WHERE x > 1)",
        "FROM a WHERE NOT EXISTS (FROM b WHERE b.u = a.u AND b.x > a.x)",
        "FROM a WHERE x NOT IN (SELECT k FROM w WHERE k > 3)",
        "SELECT x, (SELECT count(*) FROM b WHERE b.u = a.u) AS n FROM a",
        "SELECT x, (SELECT max(k) FROM w WHERE w.x = a.x) AS n, (SELECT min(k) FROM w) AS m FROM a",
        "SELECT x, n FROM a, unnest([x, 1]) t(n)",
        "SELECT u, count(*) AS c FROM a, unnest([x, u]) t(n) GROUP BY u",
        "WITH s AS (SELECT u, sum(x) AS x FROM a GROUP BY u) SELECT p.x FROM s p JOIN s q USING (u)",
        "SELECT a.x FROM a LEFT JOIN b ON a.u = b.u JOIN a c ON c.u = b.u",
        "SELECT a.x FROM a JOIN b ON a.u = b.u::DOUBLE",
    ],
)
def test_a_query_that_respects_the_partitions_is_accepted(query):
    assert is_right_in_partitions(query)
    assert is_accepted(query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) AS n FROM a",
        "SELECT x, count(*) AS n FROM a GROUP BY x",
        "SELECT u, count(*) AS n FROM a GROUP BY ROLLUP (u)",
        "SELECT u, count(*) AS n FROM (SELECT u % 2 AS u FROM a) GROUP BY u",
        "SELECT b.u, count(*) AS n FROM a LEFT JOIN b ON a.u = b.u AND a.x = b.x GROUP BY b.u",
        "SELECT x, rank() OVER (ORDER BY x) AS r FROM a",
        "SELECT DISTINCT x FROM a",
        "FROM a ORDER BY ALL LIMIT 3",
        "SELECT a.x FROM a JOIN b USING (x)",
        "SELECT a.x FROM a JOIN b ON a.u = b.u + 1",
        "SELECT a.x FROM a JOIN b ON a.u = b.u OR a.x = b.x",
        "SELECT a.x FROM a JOIN b ON a.u::BOOLEAN = b.u::BOOLEAN",
        "SELECT a.x FROM w LEFT JOIN a ON a.u = w.k",
        "SELECT a.x FROM a FULL JOIN w ON a.u = w.k",
        "SELECT a.x FROM w ASOF JOIN a ON w.x >= a.x",
        "SELECT x FROM a UNION ALL SELECT x FROM w",
        "SELECT x FROM a EXCEPT SELECT x FROM b",
        "FROM a WHERE x > (SELECT avg(x) FROM a)",
        "FROM a WHERE u NOT IN (SELECT nullif(u, 1) FROM b)",
        "SELECT u IN (SELECT u FROM b WHERE x > 2) AS has FROM a",
        "FROM a WHERE EXISTS (FROM b WHERE b.x = a.x)",
        "FROM w WHERE k IN (SELECT u FROM a) OR x > 2",
        "FROM w",
    ],
)
def test_a_query_that_partitions_would_change_is_refused(query):
    assert not is_right_in_partitions(query)
    assert not is_accepted(query)


def _combined(inner):
    column, side = (
        st.sampled_from(["u", "x"]),
        st.sampled_from(["l.u", "l.x", "r.u", "coalesce(l.u, r.u)", "coalesce(r.u, l.x)"]),
    )
    join = st.sampled_from(["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
    equal = st.sampled_from(["=", "=", "IS NOT DISTINCT FROM", "<"])
    form = lambda text, *parts: st.tuples(*parts).map(lambda own: text.format(*own))  # noqa: E731
    return st.one_of(
        form(
            "SELECT {} AS u, {} AS x FROM ({}) l {} ({}) r ON l.{} {} r.{}",
            side,
            side,
            inner,
            join,
            inner,
            column,
            equal,
            column,
        ),
        form("SELECT {} AS u, l.x FROM ({}) l, ({}) r WHERE l.u {} r.{}", side, inner, inner, equal, column),
        form(
            "FROM ({}) l {} JOIN ({}) r ON l.u {} r.{}",
            inner,
            st.sampled_from(["SEMI", "ANTI"]),
            inner,
            equal,
            column,
        ),
        form(
            "FROM ({}) l WHERE {} EXISTS (FROM ({}) r WHERE l.{} {} r.u)",
            inner,
            st.sampled_from(["", "NOT"]),
            inner,
            column,
            equal,
        ),
        form(
            "FROM ({}) WHERE u {} (SELECT {} FROM ({}))",
            inner,
            st.sampled_from(["IN", "NOT IN"]),
            column,
            inner,
        ),
        form(
            "SELECT u, (SELECT count(*) FROM ({}) r WHERE r.{} = l.{}) AS x FROM ({}) l",
            inner,
            column,
            column,
            inner,
        ),
        form("SELECT {} AS u, count(*) AS x FROM ({}) GROUP BY 1", column, inner),
        form("SELECT u, count(*) OVER (PARTITION BY {}) AS x FROM ({})", column, inner),
        form(
            "({}) {} ({})", inner, st.sampled_from(["UNION", "UNION ALL", "EXCEPT", "INTERSECT ALL"]), inner
        ),
    )


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.recursive(st.sampled_from(["FROM a", "FROM b", "SELECT k AS u, x FROM w"]), _combined, max_leaves=4)
)
def test_no_query_that_is_accepted_gives_another_result(query):
    assert not is_accepted(query) or is_right_in_partitions(query)


def test_equal_values_of_other_types_and_nulls_meet_in_one_partition(project):
    tables = {
        "a": project.parquet({"id": range(40), "u": pa.array([None, *range(39)], pa.int8())}),
        "b": project.csv("U,n\n,7\n" + "".join(f"{n}.0,{n}\n" for n in range(39)) + "0.5,0\n"),
    }
    query = "SELECT id, n FROM a JOIN b ON a.u IS NOT DISTINCT FROM b.u"
    whole, divided = (
        project.build(sources.Query(query, tables=tables, key="id", partition_by=by)) for by in (None, "u")
    )
    assert divided.splits["train"].num_examples == 40
    assert content_of(whole) == content_of(divided)


def test_text_is_not_joined_with_numbers_across_partitions(project):
    tables = {"a": project.parquet({"id": [1], "u": [1]}), "b": project.parquet({"u": ["01"]}, "b.parquet")}
    query = sources.Query("SELECT id FROM a JOIN b USING (u)", tables=tables, key="id", partition_by="u")
    assert "with one type in all tables" in project.refusal(query, InvalidSpecError)
