"""Every source, step and split rule gives the same files, however the work is divided and done."""

import pytest

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.pipeline import spool
from airflow_tfrecord.sources.parquet import reading
from airflow_tfrecord.stages.build import build_on
from tests.support.building import content_of, files_of
from tests.support.every_source import every_spec


@pytest.fixture
def two_workers():
    with Engine(2) as engine:
        engine.warm_up(has_own_code=True)
        yield engine


@pytest.mark.engine("in_process")
def test_workers_a_cache_and_other_batches_change_no_byte(project, two_workers, monkeypatch):
    for name, settings in every_spec(project).items():

        def spec(folder, settings=settings, name=name, **more):
            return project.spec(
                name=name, version="1.0.0", data_dir=project.folder / folder, **settings | more
            )

        plain = project.run(spec("plain"))
        assert files_of(build_on(two_workers, spec("two", cache_dir=project.folder / "cache"))) == files_of(
            plain
        ), name
        if name == "stratified":
            with monkeypatch.context() as patch:
                patch.setattr(reading, "BATCH_ROWS", 7)
                patch.setattr(spool, "UNIT_ROWS", 2)
                small = content_of(project.run(spec("small", statistics=False)))
            assert small.items() < content_of(plain).items()
