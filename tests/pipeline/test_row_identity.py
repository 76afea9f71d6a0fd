"""A row keeps its key and its split, whatever a function does to the order and the number of the rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord import Checks, sources, splitting
from airflow_tfrecord.sources.parquet import dividing
from airflow_tfrecord.steps import Map, Select, Where
from airflow_tfrecord.steps.matching import match_rows
from tests.support.building import content_of, head

pytestmark = pytest.mark.engine("in_process")

HALVES = {"train": 1, "test": 1}
TABLE = {
    "id": range(200),
    "user": [n % 20 for n in range(200)],
    "minutes": [n * 37 % 101 for n in range(200)],
}
BY_USER = {
    "ratios": HALVES,
    "split_by": splitting.ByGroup("user"),
    "checks": Checks(disjoint_splits=["user"]),
}
WORDS = pa.table({"minutes": range(100, -1, -1), "word": [f"w{n}" for n in range(101)]})
FUNCTIONS = {
    "sort": lambda batch: batch.sort_by("minutes"),
    "join": lambda batch: WORDS.join(pa.table(batch), "minutes", join_type="inner"),
    "filter": lambda batch: batch.filter(pc.greater(batch["minutes"], 9)).sort_by("minutes"),
    "pandas": lambda batch: pa.table(batch.to_pandas().sort_values("minutes")),
}


def pseudonyms(dataset):
    return {split: {row["pseudonym"] for row in head(dataset, split)} for split in HALVES}


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_rows_that_a_function_moves_keep_the_group_that_it_never_saw(project, name, key):
    hide = Select("id", "minutes", "user + 100 AS pseudonym")
    plain, moved = (
        project.build(source=project.parquet(TABLE, key=key, steps=steps), **BY_USER)
        for steps in ([hide], [hide, Map(FUNCTIONS[name])])
    )
    assert pseudonyms(moved) == pseudonyms(plain)
    assert head(moved)[0].keys() <= {"id", "minutes", "pseudonym", "word"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_rows_that_a_function_moves_keep_the_keys_of_their_generator(project, name):
    def rows():
        return ((f"k{n}", {"id": n, "minutes": n * 37 % 101}) for n in range(200))

    def splits(*steps):
        dataset = project.build(source=sources.Generator(rows, steps=steps), ratios=HALVES)
        return [[row["id"] for row in head(dataset, split) if row["minutes"] > 9] for split in HALVES]

    assert splits(Map(FUNCTIONS[name])) == splits()


@pytest.mark.parametrize(
    "function",
    [
        lambda batch: pa.table({"hours": pc.divide(batch.sort_by("minutes")["minutes"], 60.0)}),
        lambda batch: pa.table({"minutes": pc.divide(batch.sort_by("minutes")["minutes"], 10)}),
    ],
    ids=["new values", "values that other rows have"],
)
def test_result_that_cannot_be_matched_stops_the_build_only_if_that_matters(project, function):
    source = project.parquet(TABLE, key="id", steps=[Map(function)])
    assert 'Give it "id", and have it return that' in project.refusal(source=source, ratios=HALVES)
    assert "nothing in them says which is which" in project.refusal(source, on_duplicate="first")
    assert project.build(source).splits["train"].num_examples == 200


@given(
    st.lists(st.tuples(st.integers(0, 3), st.none() | st.text("ab", max_size=1)), min_size=1), st.randoms()
)
def test_each_result_is_matched_with_an_equal_row_of_its_own(rows, random):
    rows = [*rows, (9, "c"), (0, "d")]
    given = pa.record_batch(dict(zip("nt", zip(*rows, strict=True), strict=True)))
    made = given.take(random.sample(range(len(rows)), random.randint(1, len(rows))))
    origins = match_rows(
        *({n: b[n] for n in "nt"} for b in (given, made)), (), [pa.array(np.arange(len(rows)))]
    )
    assert given.take(origins).equals(made)
    assert len(set(origins)) == len(made)


def test_map_batches_is_a_first_map_whatever_the_units(project, monkeypatch):
    def repeat(batch):
        return batch.take(np.repeat(np.arange(len(batch)), batch["user"].to_numpy() % 3))

    later = [Where("minutes > 9")]
    expected = content_of(project.build(project.parquet(TABLE, map_batches=repeat, steps=later)))
    monkeypatch.setattr(dividing, "UNIT_ROWS", 7)
    source = project.parquet(TABLE, row_group_size=7, steps=[Map(repeat), *later])
    assert content_of(project.build(source)) == expected


def test_integers_with_gaps_are_exact_in_the_users_pandas_code(project):
    frame = pd.DataFrame({"x": pd.array([2**60 + 1, None], "Int64")})
    source = project.parquet(frame, map_batches=lambda batch: pa.table(batch.to_pandas().dropna()))
    assert project.rows(source) == [{"x": 2**60 + 1}]


def in_pandas(function):
    return Map(lambda batch: pa.table(function(batch.to_pandas())))


@pytest.mark.parametrize(
    "function",
    [
        lambda f: (
            f.sort_values("minutes").rename(columns={"user": "who", "id": "old"}).assign(rank=range(len(f)))
        ),
        lambda f: f.sort_values("minutes").rename(columns={"user": "who"}).assign(id=range(len(f))),
        lambda f: pd.DataFrame({"who": f.user + 100, "minutes": 100 - f.minutes}),
    ],
    ids=["new numbers", "new key", "mirrored"],
)
def test_values_that_only_look_unchanged_match_no_rows(project, function):
    table = {name: list(values)[:101] for name, values in TABLE.items()}
    source = project.parquet(table, key="id", steps=[in_pandas(function)])
    assert "nothing in them says which is which" in project.refusal(source=source, **BY_USER)


@pytest.mark.parametrize(
    "step",
    [
        Map(lambda batch: batch.set_column(0, "text", pc.utf8_lower(batch["text"]))),
        in_pandas(lambda frame: frame.assign(text=frame.text.str.lower())[::-1]),
    ],
    ids=["passed on", "by a list"],
)
def test_generators_rows_keep_their_keys_when_their_text_changes(project, step):
    def rows(letter):
        return ((n, {"text": f"{letter}{n}", "y": n % 2, "pair": [n, n]}) for n in range(50))

    plain, mapped = (sources.Generator(rows, args=[a], steps=s) for a, s in (("a", []), ("A", [step])))
    assert content_of(project.build(source=mapped, ratios=HALVES)) == content_of(
        project.build(source=plain, ratios=HALVES)
    )


def test_function_gets_nan_as_it_is_and_mixed_values_as_text(project):
    flag = Map(lambda batch: pa.table({"x": pc.is_nan(batch["x"])}))
    assert project.column(project.parquet({"x": [1, np.nan]}, steps=[flag])) == ("bool", [False, True])
    mixed = project.jsonl('{"x": 1}\n{"x": "a"}\n', steps=[Map(lambda batch: batch)])
    assert project.column(mixed, config="mixed") == ("text", ["1", "a"])


def test_keys_of_the_sources_in_a_concat_need_not_be_stored(project):
    parts = [project.parquet({"id": [n], "x": [n]}, f"{n}.parquet", key="id") for n in (2, 1)]
    assert project.column(sources.Concat(parts, steps=[Select("x")]))[1] == [1, 2]
