"""The same input gives the same bytes, also with ties and sums of floats. A retry keeps its work."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import OverBudgetError
from airflow_tfrecord.pipeline.query.reader import QueryReader
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.stages.prepare import prepare_dataset
from tests.support.building import content_of, head
from tests.support.engines import InProcessEngine

TIED = """
    SELECT
        id,
        lag(id) OVER (PARTITION BY u ORDER BY tie) AS before,
        arg_max(id, tie) OVER (PARTITION BY u) AS top,
        sum(x) OVER (PARTITION BY u)::VARCHAR AS total
    FROM t
"""


def tied(count):
    random = np.random.default_rng(0)
    x = random.normal(size=count) * 10.0 ** random.integers(-8, 8, count)
    return {"id": np.arange(count), "u": np.arange(count) % 11, "tie": np.arange(count) % 3, "x": x}


def with_limits(monkeypatch, *limits):
    monkeypatch.setattr(Budget, "of", lambda _: Budget(10**8, 10**7, 10**5, 64, limits))


@pytest.mark.parametrize("partition_by", [None, "u"])
def test_neither_workers_nor_the_budget_change_a_byte(project, partition_by):
    table = project.parquet(tied(20_000), row_group_size=3000)
    query = sources.Query(TIED, tables={"t": table}, key="id", partition_by=partition_by)
    one = project.build(query, workers=1, worker_memory=600_000_000)
    assert content_of(one) == content_of(project.build(query, workers=2, worker_memory=4_000_000_000))


@pytest.mark.engine("in_process")
def test_the_order_in_which_a_database_gives_its_rows_changes_no_byte(project):
    with closing(sqlite3.connect(path := project.file("a.db", b""))) as database, database:
        database.execute("CREATE TABLE t (id, u, tie, x)")
        database.executemany(
            "INSERT INTO t VALUES (?, ?, ?, ?)", zip(*(c.tolist() for c in tied(500).values()), strict=True)
        )
    table = sources.SQL("SELECT * FROM t ORDER BY random()", url=f"sqlite:///{path}", key="id")
    query = sources.Query(TIED, tables={"t": table}, key="id", partition_by="u")
    assert content_of(project.build(query)) == content_of(project.build(query))


def test_a_larger_budget_only_adds_to_the_limits_that_a_query_is_tried_with():
    least, usual, large = (Budget.of(memory).query_limits for memory in (600_000_000, None, 8_000_000_000))
    assert (large[: len(least)], large[: len(usual)]) == (least, usual)
    assert 0 < len(least) < len(usual) < len(large)


@pytest.mark.engine("in_process")
def test_a_group_that_cannot_fit_is_named_and_more_memory_mends_it(project, monkeypatch):
    table = project.parquet({"x": np.arange(2_000_000)})
    query = sources.Query("SELECT 1 AS id, median(x) AS m FROM t", tables={"t": table}, key="id")
    with_limits(monkeypatch, 12_000_000)
    message = project.refusal(query, OverBudgetError)
    assert "The Query does not fit into worker_memory" in message
    assert "Cap the groups" in message
    with_limits(monkeypatch, 12_000_000, 100_000_000)
    assert head(project.build(query)) == [{"id": 1, "m": 999_999.5}]


@pytest.mark.engine("in_process")
def test_a_join_that_is_larger_than_its_memory_spills(project, monkeypatch):
    table = project.parquet({"x": np.arange(2_000_000), "y": np.arange(2_000_000)[::-1]})
    query = "SELECT 1 AS id, sum(a.x + b.x) AS n FROM t a JOIN t b ON a.x = b.y"
    with_limits(monkeypatch, 40_000_000)
    assert (
        head(project.build(sources.Query(query, tables={"t": table}, key="id")))[0]["n"]
        == 2_000_000 * 1_999_999
    )


def test_a_retry_runs_only_the_partitions_that_were_not_finished(project, monkeypatch):
    spec = project.spec(
        sources.Query(TIED, tables={"t": project.parquet(tied(99))}, key="id", partition_by="u")
    )
    started, read = [], QueryReader.read

    def failing_once(self, unit, encoders):
        started.append(unit.detail["t"][0].partition)
        if len(started) == 3:
            raise MemoryError
        return read(self, unit, encoders)

    monkeypatch.setattr(QueryReader, "read", failing_once)
    with pytest.raises(MemoryError):
        prepare_dataset(spec, InProcessEngine())
    prepare_dataset(spec, InProcessEngine())
    assert started[2] == started[3]
    assert len(started) == len(set(started)) + 1 > 4
