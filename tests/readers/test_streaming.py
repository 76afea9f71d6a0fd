"""What `StreamingDataset` is made of. tests/system/test_pytorch.py has it in PyTorch."""

import json
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_tfrecord import sources
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, StorageUnavailableError
from airflow_tfrecord.readers.streaming import shards
from airflow_tfrecord.readers.streaming.order import Order
from airflow_tfrecord.readers.streaming.stream import Position, Stream
from airflow_tfrecord.schema.connectors import layout_of
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError
from tests.support.building import load
from tests.support.images import picture
from tests.support.stages import flip_a_byte

pytestmark = pytest.mark.engine("in_process")

F = tfds.features


def as_a_loader_gives(order, lanes, taken=0):
    def of_worker(worker):
        lane, passed = Position(0, lanes, taken).of_worker(worker)
        for parts, batches in order.windows(order.lane(lane, lanes), passed):
            examples = [(shard, number) for shard, start, stop in parts for number in range(start, stop)]
            yield from ([examples[place] for place in places] for places in batches)

    return [
        batch for turn in zip_longest(*map(of_worker, range(lanes))) for batch in turn if batch is not None
    ]


@settings(max_examples=300)
@given(
    st.lists(st.integers(0, 60), min_size=1, max_size=4).filter(lambda lengths: sum(lengths) >= 4),
    *(st.integers(1, most) for most in (7, 4, 4, 20)),
    st.none() | st.integers(-1, 3),
)
def test_each_example_comes_once_in_equally_many_batches_and_resumes_in_order(
    lengths, size, ranks, lanes, taken, seed
):
    orders = [Order(lengths, 100, size, rank, ranks, seed, 0) for rank in range(ranks)]
    found = [as_a_loader_gives(order, lanes) for order in orders]
    everything = [(shard, number) for shard, length in enumerate(lengths) for number in range(length)]
    assert sorted(example for batches in found for batch in batches for example in batch) == everything
    for order, batches in zip(orders, found, strict=True):
        assert len(batches) == order.num_batches == orders[0].num_batches
        assert all(0 < len(batch) <= max(2, size) for batch in batches)
        assert sum(len(batch) != size for batch in batches) <= 2
        assert as_a_loader_gives(order, lanes, min(taken, len(batches))) == batches[taken:]


def test_shuffle_follows_from_seed_and_epoch_even_in_one_shard():
    def first_half(seed, epoch):
        return [
            n for batch in as_a_loader_gives(Order([999], 100, 10, 0, 2, seed, epoch), 1) for _, n in batch
        ]

    assert first_half(None, 0) == first_half(None, 1) == list(range(499))
    assert first_half(1, 0) == first_half(1, 0)
    assert len({frozenset(first_half(*each)) for each in [(1, 0), (1, 1), (2, 0)]}) == 3
    assert np.mean(np.diff(first_half(1, 0)) == 1) < 0.1


def stream_of(dataset, size=10, seed=None):
    version = Version.open(Location.parse(dataset.path))
    own = shards.Shards.of(version, None)
    return Stream(own, version.stock_layout, "", size, seed, 0, 1, np.zeros(own.first_marks[-1], np.int64))


def plain(value, row):
    def listed(item):
        return list(map(listed, item)) if isinstance(item, list) else getattr(item, "tolist", lambda: item)()

    return (
        {name: plain(item, row) for name, item in value.items()}
        if isinstance(value, dict)
        else listed(value[row])
    )


def test_every_kind_of_feature_reads_as_in_tf_data(project):
    floats = np.arange(6, dtype=np.float32).reshape(2, 3, 1)
    kinds = {
        "image": (F.Image(), picture("PNG", "P")),
        "grey": (F.Image(shape=(6, 8, 1)), picture("PNG", "L")),
        "deep": (F.Image(shape=(2, 3, 1), dtype=np.uint16), floats.astype(np.uint16) * 999),
        "depth": (F.Image(shape=(2, 3, 1), dtype=np.float32), floats),
        "frames": (F.Sequence(F.Image(shape=(6, 8, 3))), [picture("PNG")] * 2),
        "sound": (F.Audio(), [1, -2]),
        "objects": (
            F.Sequence({"box": F.BBoxFeature(), "kind": F.ClassLabel(names=["a"])}),
            [{"box": [0, 0, 0.5, 1], "kind": "a"}],
        ),
        "any": (F.Tensor(shape=(None, None), dtype=np.float64, encoding="zlib"), np.eye(2) / 3),
        "pair": (F.Sequence(F.Text(), length=2), ["a", ""]),
        "said": (F.TranslationVariableLanguages(["de"]), {"de": ["ja", "doch"]}),
        "matrix": (F.Tensor(shape=(2, 1), dtype=np.int8, optional=True), [[1], [2]]),
    }
    full = {name: value for name, (_, value) in kinds.items()}
    inferred = {
        "n": 1,
        "x": 0.5,
        "exact": 2.0**40,
        "flag": True,
        "text": "é",
        "big": 2**64 - 1,
        "lists": [[1, 2], [], [3]],
    }
    inferred |= {"words": [["a"], []], "struct": {"a": 1}}
    rows = [full | inferred, full | {"matrix": None, "frames": [], "objects": []}]
    declared = {name: feature for name, (feature, _) in kinds.items()}
    dataset = project.ordered(sources.Generator(lambda: enumerate(rows)), features=declared)
    [batch] = stream_of(dataset).batches(Position(), 0)
    np.testing.assert_equal([plain(batch, row) for row in range(2)], load(dataset))
    assert (batch["grey"].shape, batch["matrix"].dtype, batch["x"].dtype) == (
        (2, 6, 8, 1),
        np.int8,
        np.float32,
    )

    # As older releases of TFDS wrote it.
    version = Version.open(Location.parse(dataset.path))
    assert version.layout == layout_of(version.features)
    Path(dataset.path, "features.json").write_text(json.dumps(version.features.to_json()))
    assert Version.open(version.folder).layout == version.layout


def numbers(batches):
    return [n for batch in batches for n in batch["n"].tolist()]


@pytest.mark.parametrize(
    "settings", [{}, {"index": True}, {"file_format": "parquet"}, {"file_format": "array_record"}]
)
def test_every_format_resumes_and_notices_damage(project, settings):
    dataset = project.ordered(project.parquet({"n": range(500)}), num_shards=3, **settings)
    assert numbers(stream_of(dataset).batches(Position(), 0)) == list(range(500))
    whole = numbers(stream_of(dataset, seed=1).batches(Position(), 0))
    assert sorted(whole) == list(range(500))
    assert numbers(stream_of(dataset, seed=1).batches(Position(batches=33), 0)) == whole[330:]
    opened = stream_of(dataset)
    flip_a_byte(Location(opened.shards.files[1].url))
    with pytest.raises((CorruptDatasetError, NotFoundError)):
        list(opened.batches(Position(), 0))
    with pytest.raises(CorruptDatasetError, match="00001-of"):
        list(stream_of(dataset).batches(Position(), 0))


def test_resuming_reads_only_what_is_left_of_one_shard(project, site, monkeypatch):
    dataset = project.ordered(project.parquet({"n": range(4000)}), num_shards=1, data_dir=site.root.url)
    first = stream_of(dataset)
    assert len(numbers(islice(first.batches(Position(), 0), 300))) == 3000
    state, second = json.loads(json.dumps(first.saved(Position(batches=300)))), stream_of(dataset)
    starts, read = [], site.root.store.read
    monkeypatch.setattr(
        site.root.store, "read", lambda url, start, *rest: starts.append(start) or read(url, start, *rest)
    )
    assert numbers(second.batches(second.restored(state), 0)) == list(range(3000, 4000))
    assert min(starts) > 0.74 * second.shards.files[0].size
    monkeypatch.undo()
    with pytest.raises(InvalidSpecError, match="batch_size 10, and this has 9"):
        stream_of(dataset, 9).restored(state)


def test_storage_errors_are_retried(project, site, monkeypatch):
    stream = stream_of(project.ordered(project.parquet({"n": range(400)}), data_dir=site.root.url))
    faults, read = iter([None, "half", None, 503, "cut"]), site.root.store.read

    def failing(*given):
        if next(faults, None):
            raise StorageUnavailableError("Input/output error")
        return read(*given)

    if site.front:
        site.front.fault = lambda request: next(faults, None)
    else:
        monkeypatch.setattr(shards, "FIRST_WAIT_SECONDS", 0.001)
        monkeypatch.setattr(site.root.store, "read", failing)
    assert numbers(stream.batches(Position(), 0)) == list(range(400))
    assert list(faults) == []
