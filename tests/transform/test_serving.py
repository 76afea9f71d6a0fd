"""The SavedModel gives what the dataset stores."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from airflow_tfrecord import load_tf_dataset
from airflow_tfrecord import transform as tft
from airflow_tfrecord.errors import InvalidSpecError

pytestmark = pytest.mark.engine("in_process")


def everything(inputs):
    x, n, word, tags, pair = (inputs[name] for name in ("x", "n", "word", "tags", "pair"))
    key = tft.fill_missing(word, "none")
    return {
        "n": n,
        "z": tft.scale_to_z_score(x),
        "z_by_key": tft.scale_to_z_score_per_key(x, word),
        "exact": tft.scale_to_z_score(inputs["big"]),
        "unit": tft.scale_to_0_1_per_key(n, key),
        "bucket": tft.bucketize(x, 7),
        "bucket_by_key": tft.bucketize_per_key(n, word, 3),
        "word_id": tft.compute_and_apply_vocabulary(word, top_k=3, num_oov_buckets=4),
        "number_id": tft.compute_and_apply_vocabulary(n, top_k=5, num_oov_buckets=2),
        "tag_ids": tft.compute_and_apply_vocabulary(tags, top_k=4) + n,
        "nothing": tft.compute_and_apply_vocabulary(key, top_k=0),
        "listed": tft.apply_vocabulary(key, ["w1", "none"]),
        "hashed": tft.hash_strings(tags, 1000),
        "keyed_hash": tft.hash_strings(key, 1000, key=[1, 2]),
        "pair_z": tft.scale_to_z_score(pair, elementwise=True) - tft.mean(pair, reduce_instance_dims=False),
        "pair_by_key": tft.scale_to_0_1_per_key(pair, key, elementwise=True),
        "pair_bucket": tft.bucketize(pair, 4, elementwise=True),
        "arithmetic": tft.log1p(abs(x)) + tft.exp(-tft.sqrt(n**2)) / 3 - 7 // n % 4,
        "whole": tft.cast(x * 1000, "int64"),
        "chosen": tft.where(tft.is_missing(x) | (key == "w2"), "odd", key),
        "filled": tft.fill_missing(x, tft.mean(x)),
        "size": tft.size(x),
        "tied": tft.bucketize(tft.log1p(tft.cast(abs(n), "float64")) + 0.1 + 0.7, 9),
        "kleene": tft.where(tft.is_missing(x) | (x > 0), n, -n),
    }


def as_lists(tensors):
    return {k: v.to_list() if isinstance(v, tf.RaggedTensor) else v.numpy() for k, v in tensors.items()}


def test_saved_model_gives_the_stored_values_from_tensors_and_from_examples(project):
    random, count = np.random.default_rng(0), 300

    def table():
        return {
            "x": pa.array(random.normal(size=count), pa.float32(), mask=random.random(count) < 0.1),
            "big": pa.array(random.normal(size=count) * 1e12, mask=random.random(count) < 0.1),
            "n": random.integers(-5, 9, count),
            "word": pa.array(
                [f"w{n}" for n in random.geometric(0.3, count)], mask=random.random(count) < 0.1
            ),
            "tags": [[f"t{n}" for n in random.integers(0, 9, random.integers(4))] for _ in range(count)],
            "pair": pa.FixedSizeListArray.from_arrays(pa.array(random.random(2 * count), pa.float32()), 2),
        }

    splits = {name: project.parquet(table(), f"{name}.parquet") for name in ("train", "test")}
    raw = project.ordered(splits=splits, name="raw")
    dataset = project.ordered(splits=splits, transform=everything)
    tft.load(dataset.path).export_saved_model(project.folder / "model")
    model = tf.saved_model.load(str(project.folder / "model"))

    def whole(version, **settings):
        return next(iter(load_tf_dataset(version.path, split="test", **settings).ragged_batch(count)))

    stored = as_lists(whole(dataset))
    for served in (
        model(whole(raw)),
        model.signatures["serving_examples"](examples=whole(raw, decode=False)),
    ):
        assert served.keys() == stored.keys()
        for name, values in as_lists(served).items():
            np.testing.assert_equal(values, stored[name], name)


@pytest.mark.timeout(120)
def test_saved_model_needs_none_of_this_package(project):
    def transform(inputs):
        return {"the id": tft.compute_and_apply_vocabulary(inputs["a wörd"]) + inputs["a_w_rd"] * 0}

    dataset = project.build(
        project.parquet({"a wörd": ["a", "b", "b"], "a_w_rd": [[1], [], [2]]}), transform=transform
    )
    tft.load(dataset.path).export_saved_model(project.folder / "model")
    script = (
        "import sys; sys.modules['airflow_tfrecord'] = None; import tensorflow as tf; "
        "serve = tf.saved_model.load(sys.argv[1]).signatures['serving_default']; "
        "ones = tf.ones(3, tf.int64); lists = dict(a_w_rd_values=ones, a_w_rd_row_lengths=ones); "
        "print(serve(a_w_rd=tf.constant(['a', 'b', 'c']), **lists)['the id'].values.numpy())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, project.folder / "model"]) == b"[ 1  0 -1]\n"
    )


def test_model_of_some_outputs_takes_only_their_inputs(project):
    def transform(inputs):
        return {"z": tft.scale_to_0_1(inputs["x"]), "y": tft.compute_and_apply_vocabulary(inputs["label"])}

    dataset = project.build(project.parquet({"x": [0.0, 4.0], "label": ["a", "b"]}), transform=transform)
    fitted = tft.load(dataset.path)
    fitted.export_saved_model(project.folder / "model", outputs=["z"])
    model = tf.saved_model.load(str(project.folder / "model"))
    example = tf.train.Example(features={"feature": {"x": {"float_list": {"value": [1.0]}}}})
    served = [
        model({"x": tf.constant([1.0])}),
        model.signatures["serving_default"](x=tf.constant([1.0])),
        model.signatures["serving_examples"](examples=tf.constant([example.SerializeToString()])),
    ]
    assert list(map(as_lists, served)) == [{"z": [0.25]}] * 3
    for wrong, message in ((["x"], "It has: "), ("z", "must be a list"), ([], "must be a list")):
        with pytest.raises(InvalidSpecError, match=message):
            fitted.export_saved_model(project.folder / "other", outputs=wrong)
