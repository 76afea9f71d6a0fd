import os
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import WorkerError
from tests.support.building import head, load, types

pytestmark = pytest.mark.engine("in_process")


def test_python_values_are_inferred_and_kept(project):
    def examples():
        reused = {"vector": np.zeros(2, np.float32), "tags": []}
        for n in range(2):
            reused["vector"][:] = n
            reused["tags"].append("t")
            reused |= {
                "raw": b"a\x00\x00",
                "number": [1, 0.5][n],
                "scalar": np.int32(n),
                "grid": np.full((n + 1, 2), n),
            }
            reused["at"] = datetime(1970, 1, 1, 1, tzinfo=[UTC, timezone(timedelta(hours=1))][n])
            yield np.int64(n), reused

    dataset = project.ordered(sources.Generator(examples))
    assert load(dataset) == [
        {
            "vector": [0, 0],
            "tags": [b"t"],
            "raw": b"a\x00\x00",
            "number": 1,
            "scalar": 0,
            "grid": [[0, 0]],
            "at": 3600 * 10**6,
        },
        {
            "vector": [1, 1],
            "tags": [b"t"] * 2,
            "raw": b"a\x00\x00",
            "number": 0.5,
            "scalar": 1,
            "grid": [[1, 1]] * 2,
            "at": 0,
        },
    ]
    assert (types(dataset)["vector"], types(dataset)["grid"]) == ("float32[2]", "list of int64[2]")


@pytest.mark.engine("beam")
def test_each_argument_gets_one_call_and_the_calls_share_the_workers(project):
    calls = project.folder / "calls"

    def examples(part):
        with calls.open("a") as file:
            file.write(f"{part}\n")
        yield part, {"part": part, "pid": os.getpid()}

    dataset = project.build(
        source=sources.Generator(examples, args=range(20)), ratios={"a": 1, "b": 1}, workers=2
    )
    rows = head(dataset, "a") + head(dataset, "b")
    assert (
        sorted(map(int, calls.read_text().split())) == sorted(row["part"] for row in rows) == list(range(20))
    )
    assert len({row["pid"] for row in rows} - {os.getpid()}) == 2


def test_what_is_no_keyed_example_is_a_bad_record(project):
    def examples():
        yield from [(0, {"x": 1}), {"x": 2}, (1.5, {"x": 3}), (3, [4]), (4, {"x": object()}), (5, {"x": 6})]

    message = project.refusal(sources.Generator(examples))
    for row, problem in enumerate(
        ["(key, example) pair", "key 1.5", "not a dict", "needs a tfds.features"], 2
    ):
        assert any(f"examples(), row {row}: " in line and problem in line for line in message.splitlines())
    assert project.rows(sources.Generator(examples), max_bad_records=4) == [{"x": 1}, {"x": 6}]


@pytest.mark.engine("beam")
def test_error_in_the_function_shows_its_traceback_and_may_be_retried(project):
    def examples():
        yield 0, {"x": 1}
        raise ConnectionError("the database went away")

    message = project.refusal(sources.Generator(examples), WorkerError)
    assert "ConnectionError: the database went away" in message
    assert "in examples" in message
    assert WorkerError.retryable


def test_unshuffled_generator_needs_integer_keys(project):
    assert "integer key" in project.refusal(sources.Generator(lambda: [("a", {"x": 1})]), shuffle=False)


def test_tf_dataset_of_dicts_or_keyed_dicts(project):
    def dicts(first):
        import tensorflow as tf

        columns = {
            "id": [first, first + 1],
            "name": ["a", "b"],
            "raw": [b"\xff\x00", b""],
            "pair": [[1.5, 2], [3, 4]],
        }
        return tf.data.Dataset.from_tensor_slices(
            columns | {"ragged": tf.ragged.constant([[[1], []], [[2, 3]]])}
        )

    splits = {
        "train": sources.TFDataset(dicts, args=[0, 2], key="id"),
        "test": sources.TFDataset(lambda: dicts(7).enumerate()),
    }
    dataset = project.ordered(splits=splits)
    assert [row["id"] for row in load(dataset) + load(dataset, "test")] == [0, 1, 2, 3, 7, 8]
    assert load(dataset)[0] == {
        "id": 0,
        "name": b"a",
        "raw": b"\xff\x00",
        "pair": [1.5, 2],
        "ragged": [[1], []],
    }
    assert (types(dataset)["name"], types(dataset)["pair"]) == ("text", "float32[2]")


@pytest.mark.parametrize(("is_dict", "problem"), [(False, "Map each to a dict"), (True, "never ends")])
def test_tf_dataset_that_cannot_be_stored_is_refused(project, is_dict, problem):
    def dataset():
        import tensorflow as tf

        return tf.data.Dataset.from_tensors({"x": 1} if is_dict else 1).repeat()

    assert problem in project.refusal(sources.TFDataset(dataset))
