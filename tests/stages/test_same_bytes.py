"""Every source, step and split rule gives the same files, however the work is divided and done."""

from airflow_tfrecord.sources import spool
from airflow_tfrecord.sources.parquet import reading
from tests.support.building import content_of, files_of
from tests.support.every_source import every_spec


def test_workers_a_cache_and_other_batches_change_no_byte(project, monkeypatch):
    for name, settings in every_spec(project).items():

        def build(folder, settings=settings, name=name, **more):
            return project.build(
                name=name, version="1.0.0", data_dir=project.folder / folder, **settings | more
            )

        plain = build("plain", workers=1)
        assert files_of(build("two", workers=2, cache_dir=project.folder / "cache")) == files_of(plain), name
        if name == "stratified":
            with monkeypatch.context() as patch:
                patch.setattr(reading, "BATCH_ROWS", 7)
                patch.setattr(spool, "UNIT_ROWS", 2)
                small = content_of(build("small", statistics=False))
            assert small.items() < content_of(plain).items()
