"""What a Query gives, and what its columns mean."""

import json
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from airflow_tfrecord import load_spec, sources, steps
from airflow_tfrecord.errors import EmptySplitError, InputChangedError, InvalidSpecError, MissingInputError
from airflow_tfrecord.stages.encode import encode_split
from airflow_tfrecord.stages.prepare import prepare_dataset
from tests.support.building import classes, content_of, head, load, types
from tests.support.engines import InProcessEngine
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

DAY = datetime(2026, 1, 1)
AS_OF = """
    SELECT e.*, u.plan FROM events e ASOF LEFT JOIN users u ON e.user_id = u.user_id AND e.seen >= u.since
"""


def by_id(dataset, split="train", key="id"):
    return sorted(head(dataset, split), key=lambda row: row[key])


def events_and_users(project):
    seen = [DAY + timedelta(days=n) for n in range(12)]
    events = project.parquet({"id": range(12), "user_id": [n % 3 for n in range(12)], "seen": seen})
    users = project.csv("user_id,since,plan\n0,2026-01-01,free\n0,2026-01-07,paid\n1,2026-01-05,free\n")
    return {"events": events, "users": users}


@pytest.mark.parametrize("partition_by", [None, "user_id"])
def test_an_as_of_join_gives_each_event_the_row_of_its_time(project, partition_by):
    query = sources.Query(AS_OF, tables=events_and_users(project), key="id", partition_by=partition_by)
    rows = sorted(load(project.build(query)), key=lambda row: row["id"])
    plans = ["free", "", "", "free", "free", "", "paid", "free", "", "paid", "free", ""]
    assert [row["plan"].decode() for row in rows] == plans


def test_the_manifest_and_the_lineage_list_every_table_and_no_parameter(project):
    tables = events_and_users(project)
    tables["events"] = sources.Parquet(tables["events"].path, steps=[steps.Where("id > 1")])
    query = sources.Query(AS_OF + "WHERE plan != $p", tables=tables, key="id", parameters={"p": "s3cret"})
    text = Path(project.build(query).path, "manifest.json").read_text()
    assert "s3cret" not in text
    inputs = json.loads(text)["inputs"]
    assert [
        (each["source"]["kind"], each["source"].get("used_as"), list(each["files"])) for each in inputs
    ] == [
        ("Query", None, []),
        ("Parquet", "table events", ["table.parquet"]),
        ("CSV", "table users", ["table.csv"]),
    ]
    assert inputs[1]["source"]["steps"] == [{"kind": "Where", "condition": "id > 1"}]
    assert prepare_dataset(project.spec(query), InProcessEngine()).inputs == [str(project.folder / "in")]


def test_a_table_that_changes_before_it_is_encoded_stops_the_build(project):
    spec = project.spec(sources.Query(AS_OF, tables=events_and_users(project), key="id"))
    build = prepare_dataset(spec, InProcessEngine())
    project.csv("user_id,since,plan\n")
    with pytest.raises(InputChangedError):
        encode_split(build, "train", InProcessEngine())


def test_a_rebuild_notices_another_parameter_and_another_table(project):
    tables = events_and_users(project)

    def count(least):
        query = sources.Query(AS_OF + "WHERE id >= $n", tables=tables, key="id", parameters={"n": least})
        built = project.build(query, version="1.0.0", overwrite=True)
        return built.changed, built.splits["train"].num_examples

    assert [count(0), count(0), count(2)] == [(True, 12), (False, 12), (True, 10)]
    project.csv("user_id,since,plan\n0,2026-01-01,gold\n")
    assert count(2) == (True, 10)


def test_each_table_is_read_once_with_the_columns_that_the_query_needs(project):
    calls = project.folder / "calls"

    def people():
        with calls.open("a") as file:
            file.write(".")
        yield from ((n, {"user_id": n, "age": 30 + n}) for n in range(3))

    # No one type fits the column "junk", so it would stop the build.
    orders = project.jsonl(
        '{"id": 1, "user_id": 2, "junk": [1]}\n{"id": 2, "user_id": 0, "junk": {"a": 1}}\n'
    )
    query = "SELECT id, a.age + b.age AS ages FROM orders JOIN people a USING (user_id) "
    query += "JOIN people b USING (user_id)"
    built = project.build(
        sources.Query(query, tables={"orders": orders, "people": sources.Generator(people)}, key="id")
    )
    assert by_id(built) == [{"id": 1, "ages": 64}, {"id": 2, "ages": 60}]
    assert calls.read_text() == "."


def test_tables_may_be_queries_concats_and_databases(project):
    with closing(sqlite3.connect(path := project.file("shop.db", b""))) as database, database:
        database.executescript(
            "CREATE TABLE u (user_id, city); INSERT INTO u VALUES (1, 'Oslo'), (2, 'Lima')"
        )
    users = sources.SQL("SELECT * FROM u", url=f"sqlite:///{path}", key="user_id")
    orders = sources.Concat(
        [project.csv("user_id,paid\n1,2\n2,3\n"), project.parquet({"user_id": [1], "paid": [0.5]})]
    )
    totals = sources.Query(
        "SELECT user_id, sum(paid) AS paid FROM o GROUP BY ALL", tables={"o": orders}, key="user_id"
    )
    query = sources.Query(
        "FROM totals JOIN users USING (user_id)",
        tables={"totals": totals, "users": users},
        key="user_id",
        partition_by="user_id",
        steps=[steps.Select("city", "paid")],
    )
    assert by_id(project.build(query), key="city") == [
        {"city": "Lima", "paid": 3.0},
        {"city": "Oslo", "paid": 2.5},
    ]


@pytest.mark.parametrize("empty", ["header", "filtered", "parquet"])
@pytest.mark.parametrize("partition_by", [None, "user_id"])
def test_a_table_without_rows_matches_nothing(project, empty, partition_by):
    blocked = {
        "header": project.csv("user_id,why\n", "a.csv"),
        "filtered": project.csv("user_id,why\n1,spam\n", "b.csv", steps=[steps.Where("user_id < 0")]),
        "parquet": project.parquet(
            pa.schema({"user_id": pa.int8(), "why": pa.string()}).empty_table(), "c.parquet"
        ),
    }[empty]
    tables = {"events": events_and_users(project)["events"], "blocked": blocked}
    query = "SELECT id FROM events LEFT JOIN blocked USING (user_id) WHERE why IS DISTINCT FROM 'spam'"
    assert (
        len(head(project.build(sources.Query(query, tables=tables, key="id", partition_by=partition_by))))
        == 12
    )


def test_no_rows_are_an_empty_split_and_a_missing_table_is_not_an_absent_input(project):
    tables = events_and_users(project)
    assert "empty" in project.refusal(
        sources.Query(AS_OF + "WHERE id < 0", tables=tables, key="id"), EmptySplitError
    )
    with pytest.raises(MissingInputError) as raised:
        project.build(sources.Query(AS_OF, tables=tables | {"users": sources.CSV("/no/such.csv")}, key="id"))
    assert not raised.value.is_absent


def test_a_join_that_multiplies_rows_is_named_as_the_likely_cause(project):
    query = sources.Query(
        "FROM events JOIN users USING (user_id)", tables=events_and_users(project), key="id"
    )
    message = project.refusal(query)
    assert "Duplicate key" in message
    assert "The likely cause is a join that multiplies rows" in message


def test_files_with_other_types_or_fewer_columns_make_one_table(project):
    project.parquet({"id": pa.array([1], pa.int8()), "x": pa.array([1], pa.int32())}, "t/1.parquet")
    project.parquet({"id": [300], "x": [0.5], "day": [date(2026, 1, 1)]}, "t/2.parquet")
    table = sources.Parquet(project.folder / "in/t")
    query = sources.Query(
        "SELECT id, x, coalesce(year(day), 0) AS year FROM t", tables={"t": table}, key="id"
    )
    assert by_id(project.build(query)) == [
        {"id": 1, "x": 1.0, "year": 0},
        {"id": 300, "x": 0.5, "year": 2026},
    ]


def test_nan_and_a_division_by_zero_are_null(project):
    table = project.parquet({"id": [1, 2, 3], "a": [0.0, float("nan"), 3.0], "b": [0.0, 1.0, 1.0]})
    query = sources.Query("SELECT id FROM t WHERE a / b > 0.5", tables={"t": table}, key="id")
    assert head(project.build(query)) == [{"id": 3}]


def test_a_declared_type_holds_in_the_table_that_the_column_comes_from(project):
    query = sources.Query("FROM t", tables={"t": project.csv("id,code\n1,1.50\n")}, key="id")
    assert head(project.build(query, features={"code": "text"})) == [{"id": 1, "code": "1.50"}]


def test_a_bad_row_of_a_table_is_set_aside(project):
    query = sources.Query("FROM t", tables={"t": project.csv("id,n\n1,1\n2,many\n3,3\n")}, key="id")
    assert "table.csv, row 2" in project.refusal(query, features={"n": "int64"})
    built = project.build(query, features={"n": "int64"}, max_bad_records=1)
    assert (built.bad_records, [row["id"] for row in by_id(built)]) == (1, [1, 3])


def test_columns_that_pass_through_are_stored_as_they_would_be_without_the_query(project):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12, dtype=np.uint8).reshape(2, 2, 3))
    table = {
        "id": [1, 2],
        "tensor": tensors,
        "wide": pa.FixedSizeListArray.from_arrays(np.arange(2048, dtype=np.float32), 1024),
        "half": pa.array(np.array([0.5, 1.5], np.float16)),
        "word": pa.array(["a", "b"]).dictionary_encode(),
        "nested": [{"a": [1], "b": "x"}, {"a": [], "b": "y"}],
        "waited": [timedelta(days=40), timedelta(seconds=1)],
        "day": [date(2026, 1, 1), date(2026, 1, 2)],
        "at": pa.array([DAY, DAY], pa.timestamp("ms", "Europe/Oslo")),
        "big": pa.array([2**64 - 1, 0], pa.uint64()),
        "raw": [b"\xff", b""],
    }
    source = project.parquet(table, key="id")
    through = project.build(sources.Query("FROM t", tables={"t": source}, key="id"), schema_from=None)
    assert content_of(through) == content_of(project.build(source, schema_from=None))


def test_labels_are_seen_by_name_and_keep_their_ids(project):
    pets = project.csv("id,pet,age\n1,dog,1\n2,cat,2\n3,eel,3\n", key="id")
    version = sources.Dataset(project.build(pets, name="pets", features={"pet": ["eel", "dog", "cat"]}).path)
    query = "SELECT o.id, p.pet AS kind, p.age FROM o LEFT JOIN p ON o.id = p.id AND p.pet != 'eel'"
    built = project.build(
        sources.Query(query, tables={"o": project.parquet({"id": [1, 2, 3]}), "p": version}, key="id")
    )
    assert classes(built) == {"kind": ["eel", "dog", "cat"]}
    rows = sorted(load(built), key=lambda row: row["id"])
    assert [row["kind"] for row in rows] == [1, 2, -1]
    assert np.isnan(rows[2]["age"])


def test_a_union_of_versions_matches_their_classes_by_name(project):
    def version(name, row, names):
        return sources.Dataset(
            project.build(project.csv(f"id,pet\n{row}\n"), name=name, features={"pet": names}).path
        )

    tables = {"a": version("a", "1,dog", ["dog", "cat"]), "b": version("b", "2,eel", ["eel", "dog"])}
    built = project.build(sources.Query("FROM a UNION ALL BY NAME FROM b", tables=tables, key="id"))
    names = classes(built)["pet"]
    assert {row["id"]: names[row["pet"]] for row in load(built)} == {1: "dog", 2: "eel"}


@pytest.mark.parametrize("size", [4, 64], ids=["small", "bulky"])
@pytest.mark.parametrize("partition_by", [None, "filename"])
def test_images_stay_images_under_another_name(project, size, partition_by):
    from PIL import Image

    pixels = np.random.default_rng(0).integers(0, 256, (40, size, size, 3), np.uint8)
    for n, each in enumerate(pixels):
        Image.fromarray(each).save(project.file(f"pets/{('cat', 'dog')[n % 2]}/{n}.png", b""))
    notes = "".join(f"{('cat', 'dog')[n % 2]}/{n}.png,{n}\n" for n in range(39, 4, -1))
    tables = {
        "pets": sources.ImageFolder(project.folder / "in/pets"),
        "notes": project.csv("filename,id\n" + notes),
    }
    query = "SELECT id, image AS photo, label AS pet FROM notes JOIN pets USING (filename)"
    built = project.build(sources.Query(query, tables=tables, key="id", partition_by=partition_by))
    assert classes(built) == {"pet": ["cat", "dog"]}
    rows = load(built)
    assert len(rows) == 35
    assert all(row["photo"] == pixels[row["id"]].tolist() and row["pet"] == row["id"] % 2 for row in rows)


@pytest.mark.parametrize("folders", [["a"], ["a", "b"]])
def test_a_path_starts_from_the_folder_of_its_own_file(project, folders):
    for n, folder in enumerate(folders):
        project.file(f"t/{folder}/p.png", picture("PNG", size=(n + 1, n + 1)))
        project.csv(f"id,file\n{n},p.png\n", f"t/{folder}/list.csv")
    tables = {"t": sources.CSV(project.folder / "in/t/*/list.csv"), "u": project.parquet({"id": [0, 1]})}
    query = sources.Query("SELECT id, file AS photo FROM t JOIN u USING (id)", tables=tables, key="id")
    built = project.build(query, features={"photo": "image"})
    assert types(built)["photo"].startswith("image")
    assert sorted(len(row["photo"]) for row in load(built)) == [n + 1 for n in range(len(folders))]


def test_a_query_in_yaml_is_divided_like_any_source(project):
    events_and_users(project)
    spec = project.file(
        "spec.yaml",
        f"""
        name: shop
        version: 1.0.0
        data_dir: {project.data_dir}
        split_by: {{kind: by_column, column: fold, values: {{train: [0, 1], test: [2]}}}}
        source:
          kind: query
          query: SELECT id, user_id AS fold FROM events WHERE id >= $first
          parameters: {{first: 3}}
          key: id
          tables:
            events: {{kind: parquet, path: table.parquet}}
          steps:
            - {{kind: balance, column: fold, at_most: 2, splits: [train]}}
        """,
    )
    built = project.run(load_spec(spec))
    assert {name: split.num_examples for name, split in built.splits.items()} == {"train": 4, "test": 3}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT a.id, a.x FROM a JOIN b USING (id) QUALIFY row_number() OVER (ORDER BY b.x DESC) = 1",
        "WITH t AS (FROM a) SELECT t.* FROM t, (FROM b) u WHERE t.id = u.id ORDER BY u.x DESC LIMIT 1",
        "SELECT * FROM a WHERE id = (SELECT arg_max(id, x) FROM b)",
    ],
)
def test_a_declared_feature_holds_only_for_the_table_that_it_comes_from(project, query):
    tables = {
        "a": project.csv("id,x\n1,01\n2,02\n"),
        "b": sources.CSV(project.file("b.csv", "id,x\n1,10\n2,2\n")),
    }
    built = project.build(sources.Query(query, tables=tables, key="id"), features={"x": "text"})
    assert head(built) == [{"id": 1, "x": "01"}]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("FROM v UNION ALL BY NAME SELECT id + 5 AS id, pet FROM c", [0, 1, 3]),
        ("SELECT id, coalesce(c.pet, v.pet) AS pet FROM v LEFT JOIN c USING (id)", [0, 3]),
    ],
)
def test_a_label_that_is_joined_with_text_keeps_its_ids(project, query, expected):
    first = project.build(
        project.csv("id,pet\n1,dog\n2,cat\n"), name="v", features={"pet": ["dog", "cat", "fox"]}
    )
    tables = {"v": sources.Dataset(first.path), "c": sources.CSV(project.file("c.csv", "id,pet\n2,ant\n"))}
    built = project.build(sources.Query(query, tables=tables, key="id"))
    assert classes(built) == {"pet": ["dog", "cat", "fox", "ant"]}
    assert [row["pet"] for row in sorted(load(built), key=lambda row: row["id"])] == expected


def test_a_gap_of_an_outer_join_leaves_sequences_and_tensors_their_features(project):
    import tensorflow_datasets as tfds

    features = {
        "parts": tfds.features.Sequence({"n": np.int32, "kind": tfds.features.ClassLabel(names=["b", "a"])}),
        "grid": tfds.features.Tensor(shape=(2,), dtype=np.uint8),
    }
    row = {"id": 1, "parts": [{"n": 1, "kind": "a"}], "grid": [1, 2]}
    first = project.build(sources.Generator(lambda: [(1, row)]), name="g", features=features)
    tables = {"i": project.parquet({"id": [1, 2]}), "g": sources.Dataset(first.path)}
    built = project.build(
        sources.Query("SELECT id, parts FROM i LEFT JOIN g USING (id)", tables=tables, key="id")
    )
    assert types(built)["parts"] == types(first)["parts"]
    whole = sources.Query("FROM i LEFT JOIN g USING (id)", tables=tables, key="id")
    assert '"grid"' in project.refusal(whole, schema_from=None)


def test_a_star_gives_the_fields_of_a_struct(project):
    tables = {"a": project.parquet({"id": [1], "m": [{"p": 2}]})}
    assert head(project.build(sources.Query("SELECT id, m.* FROM a", tables=tables, key="id"))) == [
        {"id": 1, "p": 2}
    ]


def test_an_order_that_would_be_lost_is_refused(project):
    tables = {"a": project.parquet({"id": [1, 2]})}
    lost, kept = (sources.Query(f"FROM a ORDER BY id {way}", tables=tables, key="id") for way in ("DESC", ""))
    assert "would be lost" in project.refusal(lost, InvalidSpecError, shuffle=False)
    assert head(project.build(kept, shuffle=False)) == [{"id": 1}, {"id": 2}]
