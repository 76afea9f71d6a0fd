import json
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_tfrecord import SplitInfo, sources
from airflow_tfrecord.errors import InvalidSpecError, StorageUnavailableError
from airflow_tfrecord.shuffle import buckets
from airflow_tfrecord.sources.parquet import dividing
from tests.support.building import files_of, head, leftovers, load
from tests.support.stages import use_budget


def ids(dataset, split="train"):
    return [row["id"] for row in head(dataset, split)]


def test_same_bytes_with_one_and_two_workers_and_from_any_path(project):
    for part in range(3):
        project.parquet({"id": range(part * 500, part * 500 + 500), "x": [0.5] * 500}, f"t/{part}.parquet")
    moved = shutil.copytree(project.folder / "in/t", project.folder / "moved")
    built = [
        project.build(
            sources.Parquet(path), version="1.0.0", data_dir=project.folder / str(n), workers=n, num_shards=5
        )
        for n, path in [(1, project.folder / "in/t"), (2, moved)]
    ]
    assert files_of(built[0]) == files_of(built[1])
    assert sorted(ids(built[1])) == list(range(1500))


def test_row_never_changes_split_as_the_data_grows(project):
    small = project.build(
        source=project.parquet({"id": range(1000)}, key="id"), ratios={"train": 8, "test": 2}
    )
    grown = project.parquet({"id": range(4999, -1, -1)}, key="id")
    large = project.build(source=grown, ratios={"test": 0.2, "train": 0.8})
    for split in ("train", "test"):
        assert set(ids(small, split)) == {n for n in ids(large, split) if n < 1000}
    assert sorted(ids(large) + ids(large, "test")) == list(range(5000))
    assert 900 < len(ids(large, "test")) < 1100


def test_equal_rows_without_a_key_are_all_kept(project):
    project.csv("id\n1\n1\n", "t/a.csv")
    project.csv("id\n1\n", "t/b.csv")
    assert ids(project.build(sources.CSV(project.folder / "in/t"))) == [1, 1, 1]


def test_unshuffled_order_is_by_key_or_else_by_input(project):
    assert ids(project.ordered(project.parquet({"id": [5, -7, 0]}, key="id"))) == [-7, 0, 5]
    assert ids(project.ordered(project.parquet({"id": [5, -7, 0]}))) == [5, -7, 0]
    assert ids(
        project.ordered(
            project.parquet({"id": pa.array([2**63, 1], pa.uint64())}, key="id"), schema_from=None
        )
    ) == [
        1,
        2**63,
    ]


def test_duplicate_key_names_the_key_and_both_places(project):
    project.csv("id,x\nk1,first\nk2,b\n", "t/a.csv")
    project.csv("id,x\nk3,c\nk4,d\nk1,second\n", "t/b.csv")
    source = sources.CSV(project.folder / "in/t", key="id")
    message = project.refusal(source)
    assert all(part in message for part in ('key "k1"', "a.csv, row 1 ", "b.csv, row 3.", "on_duplicate"))
    assert "The two rows differ in 'x'." in message
    assert "loses the data of the 1 that differ" in message
    assert leftovers(project.data_dir) == []

    dataset = project.build(source, on_duplicate="first")
    assert sorted(row["x"] for row in head(dataset)) == ["b", "c", "d", "first"]
    assert dataset.notes == [
        'Dropped 1 rows of "train" that repeat an earlier key. 1 of them differed from the row that was kept.'
    ]


def test_duplicate_key_says_when_nothing_would_be_lost(project):
    message = project.refusal(project.parquet({"id": [1, 1], "x": [float("nan")] * 2}, key="id"))
    assert "The two rows are equal." in message
    assert "all of them exact copies" in message


def test_dropped_rows_that_differ_are_counted_across_merge_steps(project, monkeypatch):
    monkeypatch.setattr(dividing, "UNIT_ROWS", 1500)
    use_budget(monkeypatch, entries=600, chunk_bytes=2000)
    source = project.parquet(
        {"id": [n % 3 for n in range(6000)], "x": [n % 100 == 99 for n in range(6000)]}, key="id"
    )
    [note] = project.build(source, on_duplicate="first").notes
    assert note.startswith('Dropped 5,997 rows of "train" that repeat an earlier key. 60 of them differed')


@pytest.mark.parametrize("shuffle", [True, False])
def test_first_of_many_duplicates_is_kept_across_runs_and_shards(project, monkeypatch, shuffle):
    monkeypatch.setattr(dividing, "UNIT_ROWS", 400)
    monkeypatch.setattr(buckets, "_BUCKET_EXAMPLES", 300)
    use_budget(monkeypatch, chunk_bytes=2000, fan_in=3)
    source = project.parquet({"id": [n % 97 for n in range(2000)], "row": range(2000)}, key="id")
    rows = head(project.build(source, on_duplicate="first", num_shards=5, shuffle=shuffle))
    assert sorted((row["id"], row["row"]) for row in rows) == [(n, n) for n in range(97)]


def test_key_that_cannot_be_one_is_refused(project):
    assert 'Did you mean "ID"?' in project.refusal(project.parquet({"ID": [1]}, key="id"))
    assert "A key must be" in project.refusal(project.parquet({"id": [1.5]}, key="id"), InvalidSpecError)
    assert "integer key" in project.refusal(
        project.parquet({"id": ["a"]}, key="id"), InvalidSpecError, shuffle=False
    )
    assert 'row 2: the value in column "id" is missing' in project.refusal(
        project.parquet({"id": [1, None]}, key="id")
    )


def test_empty_split_and_too_many_shards_are_refused(project):
    assert '"train" is empty' in project.refusal(project.csv("a,b\n"))
    assert '"train" is empty' in project.refusal(project.csv(""))
    assert '"train" is empty' in project.refusal(project.parquet({"a": pa.array([], pa.int64())}))
    assert '"test" is empty' in project.refusal(
        source=project.csv("a\n1\n"), ratios={"train": 1e9, "test": 1}
    )
    assert "2 examples, too few for 4 shards" in project.refusal(project.csv("a\n1\n2\n"), num_shards=4)
    duplicates = project.csv("a\n1\n1\n", key="a")
    assert "too few for 2 shards" in project.refusal(duplicates, num_shards=2, on_duplicate="first")


def test_splits_whose_names_start_alike_keep_their_own_shards(project):
    splits = {
        "val": project.parquet({"id": [1, 2]}, "a.parquet"),
        "val_hard": project.parquet({"id": [3]}, "b.parquet"),
    }
    dataset = project.ordered(splits=splits)
    assert (load(dataset, "val"), load(dataset, "val_hard")) == ([{"id": 1}, {"id": 2}], [{"id": 3}])


def test_shard_size_sets_the_count_and_split_info_is_stored(project):
    dataset = project.build(project.parquet({"x": ["x" * 1000] * 100}), shard_size=30_000)
    stored = json.loads(Path(dataset.path, "train.split_info.json").read_text())
    assert stored.pop("format") == 1
    assert SplitInfo(**stored) == dataset.splits["train"]
    assert stored["shard_lengths"] == [25] * 4


def test_bad_record_error_says_where_what_and_how_to_mend(project):
    source = project.csv('distance\n1.5\n"12,5 km"\n')
    assert project.refusal(source, features={"distance": "float32"}).splitlines() == [
        f'{source.path}, row 2: "12,5 km" in column "distance" is not a float32.',
        "Mend the input or the declared features, or set max_bad_records to set such rows aside.",
    ]


def test_bad_records_count_once_towards_one_limit_for_all_splits(project):
    lines = [f"{n},{'x' if n % 10 == 0 else n}\n" for n in range(100)]
    source = project.csv("id,n\n" + "".join(lines) + "ragged\n,5\n", key="id")
    settings = {"source": source, "ratios": {"train": 1, "test": 1}, "features": {"n": "int64"}}
    assert "max_bad_records, 11" in project.refusal(**settings, max_bad_records=11)

    dataset = project.build(**settings, max_bad_records=12)
    assert (dataset.bad_records, len(ids(dataset) + ids(dataset, "test"))) == (12, 90)
    listed = [json.loads(line) for line in Path(dataset.path, "bad_records.jsonl").read_text().splitlines()]
    assert {entry["place"] for entry in listed} == {f"table.csv, row {n}" for n in [*range(1, 102, 10), 102]}


def test_unusable_temporary_folder_is_named(project, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(project.folder / "gone"))
    assert "set TMPDIR" in project.refusal(project.csv("a;b\n1;2\n"), StorageUnavailableError)
