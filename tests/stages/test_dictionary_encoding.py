"""Text that Parquet holds as a dictionary takes a shorter way, which must give the same values."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_tfrecord import export, sources
from airflow_tfrecord import transform as tft
from airflow_tfrecord.records import dictionary
from tests.support.building import files_of, head

pytestmark = pytest.mark.engine("in_process")

TABLE = pa.table(
    {
        "id": range(120),
        "word": ["a", "b", "", None, "é", "a"] * 20,
        "other": ["a", "c", "c"] * 40,
        "digits": ["1", "02"] * 60,
        "long": ["x" * 200, "x" * 199 + "y"] * 60,
        "n": [1.5, 2.0, None, -4.0] * 30,
        "lists": [[1, 2], [], [3]] * 40,
    }
)


def everything(inputs):
    word, other, n = inputs["word"], inputs["other"], inputs["n"]
    filled = tft.fill_missing(word, "a")
    tft.count_per_key(filled, name="counts")
    tft.vocabulary(word, weights=n, vocab_filename="weighted")
    tft.vocabulary(word, labels=tft.cast(n > 0, "int64"), vocab_filename="informative")
    return {
        "word": word,
        "filled": filled,
        "from_other": tft.fill_missing(word, other),
        "bytes": tft.cast(filled, "bytes"),
        "is_same": word == other,
        "is_a": word == "a",
        "chosen": tft.where(n > 0, word, "none"),
        "otherwise": tft.where(n > 0, "some", other),
        "by_constant": tft.where(tft.mean(n) > 0, other, "none"),
        "id": tft.compute_and_apply_vocabulary(filled, num_oov_buckets=3, top_k=1),
        "hash": tft.hash_strings(word, 7),
        "z": tft.scale_to_z_score_per_key(n, word),
        "unit": tft.scale_to_0_1_per_key(inputs["lists"], other),
        "bucket": tft.bucketize_per_key(n, filled, 2),
    }


def source(project, is_encoded, table=TABLE, **options):
    path = project.file(f"{is_encoded}/table.parquet", b"")
    pq.write_table(table, path, use_dictionary=is_encoded)
    return sources.Parquet(path, **options)


def results(folder):
    # These have the input's size, and the version.
    named = ("manifest.json", "dataset_info.json", "_SUCCESS")
    return {name: data for name, data in files_of(folder).items() if name not in named}


@pytest.fixture(autouse=True)
def _no_file_is_too_small_for_dictionaries(monkeypatch):
    monkeypatch.setattr("airflow_tfrecord.sources.parquet.reading.TINY_ROWS", 0)


def test_only_short_repeating_text_is_read_as_coded(project):
    parquet = source(project, True)
    [rows] = parquet.read(parquet.listing().units[0], {})
    assert [name for name in TABLE.column_names if dictionary.is_encoded(rows.batch[name])] == [
        "word",
        "other",
        "digits",
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"transform": everything},
        {"fill": {"word": "b"}},
        {"features": {"digits": "int64", "other": "label", "word": "bytes"}},
        {"features": {"digits": "int64"}, "max_bad_records": 1},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_dataset_is_the_same_as_from_plain_text(project, settings):
    short, long = (project.build(source(project, each, key="id"), **settings) for each in (True, False))
    assert results(short) == results(long)
    assert len(head(short)) == len(TABLE)


def test_dictionary_with_a_word_twice_or_an_unused_one_is_counted_by_its_rows(project):
    words = pa.DictionaryArray.from_arrays(
        pa.array([0, 2, None, 1] * 9, pa.int8()), ["a", "b", "a", "unused"]
    )

    def build(column):
        return project.build(source(project, True, map_batches=lambda batch: pa.table({"word": column})))

    assert results(build(words)) == results(build(words.dictionary_decode()))


def test_coded_text_can_be_the_key_and_the_payload(project):
    first = project.build(source(project, True, key="other"), on_duplicate="first")
    assert sorted(row["id"] for row in head(first)) == [0, 1]
    short, long = (
        export(source=source(project, each), output=project.folder / f"out-{each}", payload_column="other")
        for each in (True, False)
    )
    assert results(short) == results(long)


def test_map_batches_gets_the_type_that_the_file_declares(project):
    def type_of_word(batch):
        return pa.table({"x": [str(batch["word"].type)]})

    assert project.column(source(project, True, map_batches=type_of_word)) == ("text", ["string"])
