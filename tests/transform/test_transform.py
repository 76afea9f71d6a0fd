import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

from airflow_tfrecord import sources
from airflow_tfrecord import transform as tft
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import InvalidSpecError
from tests.support.building import content_of, files_of, head, load, types
from tests.support.dag_run import Run, grouped

pytestmark = pytest.mark.engine("in_process")


def columns(dataset, split="train"):
    rows = head(dataset, split)
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_train_is_analyzed_and_every_split_is_mapped(project):
    def transform(inputs):
        x, key = inputs["x"], inputs["key"]
        return {
            "key": key,
            "z": tft.scale_to_z_score(x),
            "z_by_key": tft.scale_to_z_score_per_key(x, key),
            "unit_by_key": tft.scale_to_0_1_per_key(x, key),
            "range": tft.scale_by_min_max(x, -1, 1),
            "bucket_by_key": tft.bucketize_per_key(x, key, 2),
            "id": tft.compute_and_apply_vocabulary(key),
            "filled": tft.fill_missing(x, tft.mean(x)),
        }

    train = project.parquet(
        {"x": [1.0, 3.0, None, float("inf")], "key": ["a", "a", "b", ""]}, "train.parquet"
    )
    test = project.parquet({"x": [5.0, 0.0], "key": ["a", "new"]}, "test.parquet")
    dataset = project.ordered(splits={"train": train, "test": test}, transform=transform)
    assert columns(dataset, "test") == {
        "key": ["a", "new"],
        "z": [3, -2],
        "z_by_key": [3, 0],
        "unit_by_key": [2, 0.5],
        "range": [3, -2],
        "bucket_by_key": [1, -1],
        "id": [0, -1],
        "filled": [5, 0],
    }
    found = columns(dataset)
    assert (found["z"], found["filled"][2], found["id"]) == ([-1, 1, None, "Infinity"], 2, [0, 0, 1, -1])
    assert (types(dataset)["z"], types(dataset)["filled"]) == ("float32", "float32")
    assert load(dataset, "test")[0]["z"] == 3


def test_analyzers_lists_and_constant_columns(project):
    def transform(inputs):
        pairs, tags, n = inputs["pairs"], inputs["tags"], inputs["n"]
        tft.count_per_key(n, name="counts")
        tft.histogram(n, boundaries=[0, 2, 4, 9], name="bins")
        tft.quantiles(n, 2, 0.01, name="median")
        tft.vocabulary(tags, vocab_filename="tags", store_frequency=True, reserved_tokens=["<pad>"])
        return {
            "centered": pairs - tft.min(pairs, reduce_instance_dims=False),
            "elementwise": tft.scale_to_0_1(pairs, elementwise=True),
            "whole": tft.scale_to_0_1(pairs),
            "tags": tft.compute_and_apply_vocabulary(tags, frequency_threshold=2, default_value=9),
            "total": tft.sum(n) * 100 + tft.size(tags) * 10 + tft.max(n),
            "var": tft.var(n),
            "same": tft.scale_to_z_score(n * 0 + 4) + tft.scale_to_0_1(n * 0),
            "bucket": tft.apply_buckets(n, [[2, 5]]),
            "odd": (n % 2 == 1) & ~(n > 3),
        }

    pairs = pa.array([[0, 10], [1, 30], [2, 20]], pa.list_(pa.int64(), 2))
    table = {"pairs": pairs, "tags": [["a", "b"], [], ["c", "b"]], "n": [1, 2, 6]}
    dataset = project.ordered(project.parquet(table), transform=transform)
    found = columns(dataset)
    assert found.pop("whole")[0] == pytest.approx([0, 1 / 3])
    assert found.pop("var") == pytest.approx([np.var([1, 2, 6])] * 3)
    assert found == {
        "centered": [[0, 0], [1, 20], [2, 10]],
        "elementwise": [[0, 0], [0.5, 1], [1, 0.5]],
        "tags": [[9, 0], [], [9, 0]],
        "total": [946] * 3,
        "same": [0.5] * 3,
        "bucket": [0, 1, 2],
        "odd": [True, False, False],
    }
    fitted = tft.load(dataset.path)
    assert fitted.results["counts"]["keys"].tolist() == [1, 2, 6]
    assert fitted.results["bins"]["counts"].tolist() == [1, 1, 1]
    assert fitted.results["median"]["boundaries"].tolist() == [2]
    assert files_of(dataset)["tags.vocab.txt"] == b"-1 <pad>\n2 b\n1 c\n1 a\n"
    assert fitted.apply(table)["tags"].to_pylist() == found["tags"]


def test_missing_values_large_integers_and_constants_in_expressions(project):
    def transform(inputs):
        x, t, word = inputs["x"], inputs["t"], inputs["word"]
        return {
            "where": tft.where(tft.is_missing(x), 0.0, x),
            "or": tft.is_missing(x) | (x > 3),
            "seconds": tft.fill_missing(t, 1700000009.0) - 1700000000,
            "equal": t == 1700000001.0,
            "chosen": tft.where(tft.max(x) > 2, "z", word),
            "filled": tft.fill_missing(word, tft.cast(tft.size(t), "text")),
            "count": tft.fill_missing(inputs["count"], 7),
        }

    table = {
        "x": [1.0, None, float("nan")],
        "t": [1700000000, 1700000001, None],
        "word": ["a", "b", None],
        "count": [1, 2, 3],
    }
    dataset = project.ordered(project.parquet(table), transform=transform)
    assert columns(dataset) == {
        "where": [1, 0, 0],
        "or": [False, True, True],
        "seconds": [0, 1, 9],
        "equal": [False, True, None],
        "chosen": ["a", "b", None],
        "filled": ["a", "b", "2"],
        "count": [1, 2, 3],
    }
    assert types(dataset)["seconds"] == "float32"
    assert tft.load(dataset.path).apply(table | {"count": [None] * 3})["count"].to_pylist() == [7] * 3


def test_thresholds_and_reserved_tokens_count_as_in_tf_transform(project):
    def transform(inputs):
        word = inputs["word"]
        tft.vocabulary(word, top_k=2, reserved_tokens=[b"b", "new"], name="v")
        tft.vocabulary(word, labels=inputs["y"], frequency_threshold=3, min_diff_from_avg=0, name="v")
        return {"word": word}

    table = {"word": list("aaaaaabbbbc"), "y": [0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0]}
    results = tft.load(project.build(project.parquet(table), transform=transform).path).results
    assert results["v"]["tokens"].tolist() == [b"b", b"new", b"a"]
    assert results["v_1"]["tokens"].tolist() == [b"b"]


def test_rows_of_other_splits_and_bad_rows_are_not_analyzed(project):
    source = project.csv(
        "id,x,y\n" + "".join(f"{n},{n},{'bad' if n % 10 == 0 else n}\n" for n in range(100)), key="id"
    )
    dataset = project.build(
        source=source,
        ratios={"train": 1, "test": 1},
        features={"y": "int64"},
        max_bad_records=10,
        transform=lambda inputs: {**inputs, "total": tft.sum(inputs["x"])},
    )
    train = columns(dataset)
    assert set(train["total"]) == {sum(train["x"])}


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda c: {"y": c["x"] if c["x"] > 0 else 0}, "no truth value"),
        (lambda c: {"y": tft.bucketize(c["x"], 0)}, "num_buckets must be"),
        (lambda c: {"y": tft.scale_by_min_max(c["x"], 1, 1)}, "less than output_max"),
        (lambda c: {"y": tft.apply_buckets(c["x"], [2, 1])}, "ascending"),
        (lambda c: {"y": tft.mean(3)}, "not a column"),
        (lambda c: [c["x"]], "must return a dict"),
    ],
)
def test_mistake_is_refused_before_any_input_is_looked_for(project, transform, message):
    assert message in project.refusal(sources.CSV("nowhere"), InvalidSpecError, transform=transform)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda c: {"y": c["Word"]}, 'Did you mean "word"?'),
        (lambda c: {"y": tft.scale_to_z_score(c["word"])}, "of test_transform.py: This needs bool or int64"),
        (lambda c: {"y": c["n"] * c["list"]}, "fill_missing first"),
        (lambda c: {"y": tft.vocabulary(c["word"])}, "not a column"),
    ],
)
def test_mistake_about_the_columns_is_refused_before_analysis(project, transform, message):
    source = project.parquet({"word": ["a", "b"], "n": [1, None], "list": [[1], [2]]})
    assert message in project.refusal(source, InvalidSpecError, transform=transform)


@pytest.mark.engine("beam")
def test_cache_is_used_for_another_top_k_and_a_new_file_but_not_for_changed_data(project, caplog):
    caplog.set_level("INFO", "airflow_tfrecord")

    def write(day, shift=0):
        values = np.random.default_rng(day).normal(shift, 1, 5000)
        project.parquet({"x": values, "word": [f"w{int(v * 3)}" for v in values]}, f"t/{day}.parquet")

    def build(top_k, **settings):
        def transform(inputs):
            word = tft.compute_and_apply_vocabulary(inputs["word"], top_k=top_k)
            return {"word": word, "bucket": tft.bucketize(tft.scale_to_z_score(inputs["x"]), 5)}

        caplog.clear()
        dataset = project.build(sources.Parquet(project.folder / "in/t"), transform=transform, **settings)
        return dataset, [m.partition(": ")[2].partition(",")[0] for m in caplog.messages if "cache hits" in m]

    cached = {"cache_dir": project.folder / "cache"}
    for day in range(3):
        write(day)
    assert build(3, **cached)[1] == ["0 cache hits and 6 misses", "0 cache hits and 3 misses"]
    assert build(4, **cached)[1] == ["6 cache hits and 0 misses", "3 cache hits and 0 misses"]
    write(3)
    write(0, shift=1)
    warm, lines = build(4, version="9.0.0", **cached)
    assert lines == ["4 cache hits and 4 misses", "0 cache hits and 4 misses"]
    assert content_of(warm) == content_of(build(4, data_dir=project.folder / "cold", workers=2)[0])


def test_another_dataset_applies_the_fitted_transform_without_analyzing(project):
    def transform(inputs):
        return {
            "z": tft.scale_to_z_score(inputs["x"]),
            "id": tft.compute_and_apply_vocabulary(inputs["code"]),
        }

    first = project.build(project.csv("x,code\n1,007\n3,12\n"), transform=transform)
    later = project.csv("x,code\n4.5,12\n,12\n", "later.csv")
    second = project.ordered(splits={"test": later}, name="later", transform_from=first.path)
    assert columns(second, "test") == {"z": [2.5, None], "id": [0, 0]}
    blank = project.ordered(
        project.csv("x,code\n,12\n", "blank.csv"), name="blank", transform_from=first.path
    )
    assert columns(blank) == {"z": [None], "id": [0]}
    lists = project.parquet({"x": [[1]], "code": ["a"]})
    assert 'fitted on "x" as int64' in project.refusal(
        lists, InvalidSpecError, transform_from=first.path, name="lists"
    )
    assert "has no column" in project.refusal(project.csv("x\n1\n"), transform_from=first.path)


def test_own_analyzers_run_in_the_task_groups_analyze_task(project):
    class Longest(beam.CombineFn):
        def create_accumulator(self):
            return ""

        def add_input(self, longest, word):
            return max(longest, word, key=len)

        def merge_accumulators(self, words):
            return max(words, key=len)

        def extract_output(self, word):
            return word, len(word)

    class Product(beam.PTransform):
        def expand(self, batches):
            return (
                batches
                | beam.Map(lambda batch: int(batch[0].prod()))
                | beam.CombineGlobally(lambda xs: int(np.prod(list(xs))))
            )

    def transform(inputs):
        word, length = tft.combine_analyzer([inputs["word"]], Longest(), ["text", "int64"], [[], []])
        [mean] = tft.combine_analyzer([inputs["n"]], beam.combiners.MeanCombineFn(), [np.float32], [[]])
        [product] = tft.ptransform_analyzer([inputs["n"] + length], Product(), ["int64"], [[]])
        return {"is_longest": inputs["word"] == word, "product": product, "mean": mean}

    project.csv("word,n\na,1\nccc,2\n", "t/1.csv")
    project.csv("word,n\nbb,\n", "t/2.csv")
    spec = project.spec(sources.CSV(project.folder / "in/t"), transform=transform, shuffle=False, workers=2)
    results = Run(grouped(spec)).all()
    assert list(results)[:3] == ["g.prepare", "g.analyze", "g.train.encode"]
    rows = load(results["g.publish"]["path"])
    assert [(row["is_longest"], row["product"], row["mean"]) for row in rows] == [
        (False, 20, 1.5),
        (True, 20, 1.5),
        (False, 20, 1.5),
    ]


def test_command_line_takes_a_function_from_the_current_folder(project, monkeypatch):
    project.csv("x\n1\n3\n")
    project.file(
        "scaling.py",
        "import airflow_tfrecord.transform as t\nfn = lambda c: dict(y=t.scale_to_0_1(c['x']))\n",
    )
    monkeypatch.chdir(project.folder / "in")
    monkeypatch.syspath_prepend("nowhere")
    line = "build shop --version 1.0.0 --data-dir data --split train=table.csv --no-shuffle"
    line += " --transform scaling:fn"
    assert CliRunner().invoke(main, line.split(), catch_exceptions=False).exit_code == 0
    assert CliRunner().invoke(main, ["head", "data/shop/1.0.0"]).stdout == '{"y": 0.0}\n{"y": 1.0}\n'
