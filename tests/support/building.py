"""Building a dataset as a user would, and reading it back with stock TFDS."""

import tempfile
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_tfrecord import DatasetSpec, build, export, sources
from airflow_tfrecord.catalog.examples import read_examples
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.exporting.files import export_on
from airflow_tfrecord.schema.earlier import classes_in
from airflow_tfrecord.schema.layout import describe
from airflow_tfrecord.spec.export import ExportSpec
from airflow_tfrecord.stages.build import build_on
from airflow_tfrecord.storage.location import Location
from tests.support.engines import ENGINES

MISSING_INT = np.iinfo(np.int64).min


class Project:
    """A folder with inputs and a data dir. Each build gets a new version unless it names one."""

    def __init__(self, folder, engine="beam"):
        self.folder, self.engine = folder, ENGINES[engine]
        self.data_dir = folder / "data"
        self._versions = count(1)

    def file(self, name, content):
        path = self.folder / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def csv(self, content, name="table.csv", **options):
        return sources.CSV(self.file(name, content), **options)

    def jsonl(self, content, name="table.jsonl", **options):
        return sources.JSONLines(self.file(name, content), **options)

    def parquet(self, table, /, name="table.parquet", row_group_size=None, **options):
        path = self.file(name, b"")
        pq.write_table(pa.table(table), path, row_group_size=row_group_size)
        return sources.Parquet(path, **options)

    def spec(self, train=None, **settings):
        defaults = {"name": "shop", "version": f"{next(self._versions)}.0.0", "data_dir": self.data_dir}
        return DatasetSpec(**defaults | ({"splits": {"train": train}} if train else {}) | settings)

    def run(self, spec):
        return build(spec) if self.engine is Engine else build_on(self.engine.of(spec), spec)

    def build(self, train=None, **settings):
        return self.run(self.spec(train, **settings))

    def upload(self, root, train=None, **settings):
        """Put a new version into the data dir `root`. A copy takes a tenth of the requests of a build."""
        if root.is_local:
            return self.build(train, data_dir=root.url, **settings)
        scratch = Location(tempfile.mkdtemp(dir=self.folder))
        built = self.build(train, data_dir=scratch.url, **settings)
        for name, data in sorted(files_of(scratch.url).items(), key=lambda file: "dataset_info" in file[0]):
            (root / name).write([data])
        return replace(built, path=(root / scratch.relative(built.path)).url)

    def export(self, **settings):
        spec = ExportSpec(**settings)
        return export(**settings) if self.engine is Engine else export_on(self.engine.of(spec), spec)

    def ordered(self, train=None, **settings):
        return self.build(train, shuffle=False, **settings)

    def rows(self, train, **settings):
        """Build in input order, and return the examples as `head` prints them."""
        return head(self.ordered(train, **settings))

    def column(self, train, name="x", **settings):
        """Build in input order, and return one feature's type and values."""
        dataset = self.ordered(train, **settings)
        return types(dataset)[name], [row[name] for row in head(dataset)]

    def refusal(self, train=None, error=BadInputError, **settings):
        """Return the message of a build that fails and publishes nothing."""
        before = self._published()
        with pytest.raises(error) as raised:
            self.build(train, **settings)
        assert self._published() == before
        return str(raised.value)

    def _published(self):
        return {
            path for path in self.data_dir.rglob("dataset_info.json") if path.parent.suffix != ".rejected"
        }


def head(dataset, split="train"):
    return list(read_examples(Version.open(Location.parse(dataset.path)), split))


def types(dataset):
    layout = Version.open(Location.parse(dataset.path)).layout
    return {name: describe(node) for name, node in layout.fields.items()}


def classes(dataset):
    """Return the names of each label's classes, in the order of their ids."""
    layout = Version.open(Location.parse(getattr(dataset, "path", str(dataset)))).layout
    return {path: list(each.names or range(each.count)) for path, each in classes_in(layout).items()}


def load(dataset, split="train"):
    """Read a split with stock TFDS, in stored order, as plain Python values."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(getattr(dataset, "path", dataset))
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)

    def plain(tensor):
        if isinstance(tensor, tf.RaggedTensor):
            return tensor.to_list()
        value = tensor.numpy()
        return value if isinstance(value, bytes) else value.tolist()

    return [tf.nest.map_structure(plain, e) for e in builder.as_dataset(split=split, read_config=config)]


def files_of(folder):
    """Return the bytes of each file of a version, on any store."""
    location = Location.parse(getattr(folder, "path", folder))
    return {
        location.relative(file.url): location.at(file.url).read()
        for file in location.store.walk(location.url)
    }


def leftovers(data_dir):
    return [str(path) for path in Path(data_dir).rglob("*") if ".staging" in path.parts]


def content_of(dataset):
    """Return the files that depend on the examples alone, and not on their source or the version's number."""
    files = files_of(dataset)
    return {name: files[name] for name in files.keys() - {"manifest.json", "dataset_info.json"}}
