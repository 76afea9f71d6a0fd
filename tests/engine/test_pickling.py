"""Users' code reaches the workers from wherever it was written."""

import pickle
import subprocess
import sys
from functools import cache

import pytest

from airflow_tfrecord.engine import pickling
from tests.support.building import load

CODE = """
import dataclasses, enum, functools, typing
from airflow_tfrecord import DatasetSpec, build, sources

Id = typing.NewType("Id", int)

class Size(enum.Enum):
    SMALL = 1

@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

@dataclasses.dataclass(frozen=True)
class Scale:
    factor: int

    @functools.lru_cache(maxsize=2)
    def of(self, n):
        return self.factor * fibonacci(n) * Size.SMALL.value

def example(n):
    return Id(n), {"x": Scale(2).of(n)}

def pipeline():
    import apache_beam as beam
    return beam.Create([10]) | beam.Map(example)

splits = {"train": sources.Generator(functools.cache(lambda: [example(10)])), "test": sources.Beam(pipeline)}
build(DatasetSpec(name="shop", version="1.0.0", data_dir="data", splits=splits))
"""
# As Airflow loads a DAG file: under a name that no other process can import.
AS_DAG_FILE = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("unusual_prefix_dag", "code/dag.py")
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
"""


@pytest.mark.parametrize(
    "arguments", [["code/dag.py"], ["-c", CODE], ["-c", AS_DAG_FILE]], ids=["script", "notebook", "DAG file"]
)
def test_cached_functions_reach_the_workers(tmp_path, arguments):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/dag.py").write_text(CODE)
    done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [load(tmp_path / "data/shop/1.0.0", split) for split in ("train", "test")] == [[{"x": 110}]] * 2


def test_librarys_cached_function_goes_by_name_and_pickle_is_left_as_it_was():
    from urllib.parse import urlsplit

    assert pickle.loads(pickling.dumps(urlsplit)) is urlsplit
    assert pickle.loads(pickling.dumps(cache(lambda: 5)))() == 5
    assert type(urlsplit) not in pickle.dispatch_table
