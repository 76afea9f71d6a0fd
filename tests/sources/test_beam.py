"""A PTransform as a source, and writing from inside a user's own pipeline."""

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from airflow_tfrecord import sources
from airflow_tfrecord.beam import WriteSplit
from airflow_tfrecord.errors import BadInputError, EmptySplitError, InvalidSpecError
from tests.support.building import Project, files_of, head, leftovers, load

EXAMPLES = [(n, {"n": n, "word": None if n % 7 == 0 else f"w{n}", "tags": [n] * (n % 3)}) for n in range(300)]


def shards(dataset):
    return {name: data for name, data in files_of(dataset).items() if name != "manifest.json"}


@pytest.fixture
def expected(project):
    plain = Project(project.folder / "expected", "in_process")
    return shards(plain.build(sources.Generator(lambda: EXAMPLES), num_shards=3))


def test_transform_gives_the_bytes_that_a_generator_gives(project, expected):
    text = project.file("numbers.txt", "".join(f"{n}\n" for n in range(300)))

    def read(path):
        return beam.io.ReadFromText(path) | beam.Reshuffle() | beam.Map(lambda line: EXAMPLES[int(line)])

    dataset = project.build(sources.Beam(read, args=[str(text)]), version="1.0.0", num_shards=3, workers=2)
    assert shards(dataset) == expected


def test_bad_elements_are_named_by_their_keys(project):
    source = sources.Beam(beam.Create([("c", {"x": "three"}), ("a", {"x": "1"}), ("b", {"x": "two"}), 7]))
    dataset = project.build(source, features={"x": "int64"}, max_bad_records=3)
    assert head(dataset) == [{"x": 1}]
    places = [line.split(b',"reason"')[0] for line in files_of(dataset)["bad_records.jsonl"].splitlines()]
    assert [place.rpartition(b"PCollection")[2] for place in places] == [
        b'"',
        b', key \\"b\\""',
        b', key \\"c\\""',
    ]


def test_keeping_the_first_of_no_order_is_refused(project):
    assert "no order" in project.refusal(
        sources.Beam(beam.Create([])), InvalidSpecError, on_duplicate="first"
    )


def written(project, examples, runner=None, **settings):
    write = WriteSplit(name="shop", version="1.0.0", data_dir=project.data_dir, **settings)
    with beam.Pipeline(runner or FnApiRunner()) as pipeline:
        pipeline | beam.Create(examples) | write
    return write


def test_bundles_that_the_runner_repeats_repeat_no_example(project, expected):
    write = written(project, EXAMPLES, FnApiRunner(bundle_repeat=2), num_shards=3)
    info = write.finalize()
    assert (info.name, info.shard_lengths) == ("train", [100, 100, 100])
    assert shards(project.data_dir / "shop/1.0.0") == expected
    assert leftovers(project.data_dir) == []


def test_rows_of_a_failed_bundle_are_left_out(project, expected):
    from airflow_tfrecord.pipeline.spool import Spooler

    class FailsOnce(beam.DoFn):
        def process(self, element):
            yield element
            if element[0] == 299 and not (project.folder / "failed").exists():
                (project.folder / "failed").touch()
                raise ConnectionError

    from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner

    write = WriteSplit(name="shop", version="1.0.0", data_dir=project.data_dir, num_shards=3)
    with pytest.MonkeyPatch.context() as patch:
        # Every row reaches the storage at once.
        patch.setattr("airflow_tfrecord.sources.batching.BATCH_BYTES", 1)
        patch.setattr(f"{Spooler.__module__}.UNIT_BYTES", 1)
        with beam.Pipeline(BundleBasedDirectRunner()) as pipeline:
            pipeline | beam.Create(EXAMPLES) | beam.ParDo(FailsOnce()) | write
    assert (project.folder / "failed").exists()
    write.finalize()
    assert shards(project.data_dir / "shop/1.0.0") == expected


def test_splits_of_one_pipeline_share_a_schema_and_a_version(project):
    train = WriteSplit(name="shop", version="1.0.0", data_dir=project.data_dir)
    test = train.with_split("test")
    with beam.Pipeline(FnApiRunner()) as pipeline:
        pipeline | "a" >> beam.Create([(1, {"x": 1})]) | beam.WindowInto(beam.window.FixedWindows(9)) | train
        pipeline | "b" >> beam.Create([(1, {"x": 2.5}), (2, {"x": 3})]) | test
    assert (test.finalize().num_examples, train.finalize().num_examples) == (2, 1)
    assert load(project.data_dir / "shop/1.0.0") == [{"x": 1.0}]


def test_finalize_refuses_what_cannot_be_published(project):
    with pytest.raises(InvalidSpecError, match="only after its pipeline"):
        WriteSplit(name="shop", version="1.0.0", data_dir=project.data_dir).finalize()
    with pytest.raises(EmptySplitError):
        written(project, []).finalize()
    with pytest.raises(BadInputError, match="Duplicate key 1 "):
        written(project, [(1, {"x": 1}), (1, {"x": 1})]).finalize()
