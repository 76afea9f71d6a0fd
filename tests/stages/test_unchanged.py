"""Building a published version again is recognized, and only when nothing can have changed."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from airflow_tfrecord import Checks, sources, steps
from airflow_tfrecord.errors import CheckFailedError, CorruptDatasetError, VersionExistsError
from airflow_tfrecord.stages import prepare
from airflow_tfrecord.storage import fingerprint
from airflow_tfrecord.tasks import building, publishing
from airflow_tfrecord.tasks.task import Start, Task
from tests.support.building import files_of, leftovers
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

TABLE = "id,kind\n1,a\n2,b\n3,a\n"


@pytest.fixture
def scans(monkeypatch):
    found, scan = [], prepare.scan_input
    monkeypatch.setattr(prepare, "scan_input", lambda *given: found.append(1) or scan(*given))
    return found


def test_same_request_reads_nothing_and_returns_the_same(project, site, scans):
    source = project.csv(TABLE, key="id", steps=[steps.Where("id > $n", parameters={"n": 1})])
    spec = project.spec(source, data_dir=site.root.url)
    first = project.run(spec)
    files = files_of(first)
    assert (
        project.run(replace(spec, workers=1, overwrite=True))
        == project.run(spec)
        == replace(first, changed=False)
    )
    assert len(scans) == 1
    assert files_of(first) == files
    assert not [file for file in site.root.store.walk(site.root.url) if ".staging" in file.url]


def test_tasks_return_the_xcoms_of_a_full_build(project, scans):
    spec = project.spec(source=project.csv(TABLE, key="id"), ratios={"train": 1})

    def run():
        task = Task()
        xcoms = [building.prepare(task, (spec, Start("run", "attempt")))]
        xcoms.append(building.analyze(task, xcoms[-1], None))
        xcoms.append(building.encode(task, xcoms[-1], "train"))
        for stage in (building.plan, building.write, building.finalize):
            xcoms.append(stage(task, xcoms[-1]))
        published = publishing.publish(task, xcoms[-1:], None, ("dag", "run", "publish"))
        publishing.acknowledge(task, published.version_dir)
        return xcoms, published

    (first, published), (again, republished) = run(), run()
    assert (again, len(scans)) == (first, 1)
    assert (republished.summary, republished.event) == (published.summary | {"changed": False}, None)
    assert leftovers(project.data_dir) == []


def test_file_with_the_same_size_and_time_but_other_content_has_changed(project):
    spec = project.spec(project.csv(TABLE))
    project.run(spec)
    before = (path := project.folder / "in/table.csv").stat()
    path.write_text(TABLE.replace("b", "c"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(VersionExistsError, match="other content"):
        project.run(spec)


def where(number):
    return {"steps": [steps.Where("id > $n", parameters={"n": number})]}


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ([where(0), where(1)], [{}, {}]),
        ([{}, {"key": "id"}], [{}, {}]),
        ([{}, {}], [{}, {"num_shards": 2}]),
        ([{}, {}], [{"features": {"kind": tfds.features.ClassLabel(names=list(n))}} for n in ("ab", "ba")]),
        ([{}, {}], [{"features": {"id": tfds.features.Scalar(np.int64, doc=doc)}} for doc in "ab"]),
    ],
)
def test_other_settings_have_changed(project, options, settings):
    path = project.file("t.csv", TABLE)
    for own, given in zip(options, settings, strict=True):
        source = sources.Concat([sources.Concat([sources.Concat([sources.CSV(path, **own)])])])
        assert project.build(source, version="1.0.0", overwrite=True, **given).changed


def test_new_check_for_leaks_is_made(project):
    spec = project.spec(splits={"train": project.csv(TABLE), "test": project.csv(TABLE, "test.csv")})
    project.run(spec)
    with pytest.raises(CheckFailedError):
        project.run(replace(spec, checks=Checks(disjoint_splits=["id"])))


def test_users_function_and_another_release_count_as_changed(project, scans, monkeypatch):
    mapped, plain = (
        project.spec(project.csv(TABLE, map_batches=lambda batch: batch)),
        project.spec(project.csv(TABLE)),
    )
    for spec in (mapped, mapped, plain):
        project.run(spec)
    monkeypatch.setattr(fingerprint, "libraries", lambda: {"pyarrow": "999"})
    assert not project.run(plain).changed
    assert not project.run(plain).changed
    assert len(scans) == 4


def test_file_that_a_cell_names_may_have_changed(project):
    spec = project.spec(project.csv("x\na.png\n"), features={"x": "image"}, overwrite=True)
    for size in (4, 5):
        project.file("a.png", picture("PNG", size=(size, size)))
        assert project.run(spec).changed


def test_damaged_or_deleted_version_is_noticed_and_mended(project):
    dataset = project.run(spec := project.spec(project.csv(TABLE)))
    files, [shard] = files_of(dataset), Path(dataset.path).glob("*tfrecord*")
    shard.write_bytes(files[shard.name][:-1])
    with pytest.raises(CorruptDatasetError, match=shard.name):
        project.run(spec)
    shard.write_bytes(files[shard.name][::-1])
    assert project.run(replace(spec, overwrite=True)).changed
    for file in Path(dataset.path).iterdir():
        file.unlink()
    assert files_of(project.run(spec)) == files
