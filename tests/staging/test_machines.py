"""Tasks on several machines, each with its own copy of the input. A copy keeps all but its change time."""

import os
import shutil
import time

import pytest
from airflow.providers.common.compat.sdk import AirflowFailException

from airflow_tfrecord import sources
from airflow_tfrecord.engine import engine
from airflow_tfrecord.staging import digests
from tests.support.building import files_of
from tests.support.dag_run import Run, grouped
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")


def move_to_another_machine(folder):
    # The clock that stamps files is coarse.
    time.sleep(0.02)
    shutil.copytree(folder.rename(folder.with_name("left")), folder)
    shutil.rmtree(folder.with_name("left"))


@pytest.fixture(params=["parquet", "csv", "images"])
def made(request, project):
    """Return a source, and a file of it in which "cat" can become "dog" without harm to its format."""
    if request.param == "images":
        return sources.ImageFolder(project.folder / "in"), project.file("a/1.png", picture("PNG") + b"cat")
    source = project.parquet({"x": ["cat"]}) if request.param == "parquet" else project.csv("x\ncat\n")
    return source, source.path


@pytest.fixture(params=["in the task", "as a job"], autouse=True)
def _hashed(request, monkeypatch):
    if request.param == "as a job":
        monkeypatch.setattr(engine.Engine, "is_worth_a_job", lambda self, size: size > 0)


def test_same_input_on_another_machine_is_no_change(project, made, caplog):
    caplog.set_level("INFO", "airflow_tfrecord")
    run = Run(grouped(project.spec(made[0], version="1.0.0")))
    first = run.task("g.prepare")
    move_to_another_machine(project.folder / "in")
    run.task("g.train.encode")
    move_to_another_machine(project.folder / "in")
    published = run.all()["g.publish"]
    assert run.xcoms["g.prepare"].count(first["id"]) == 1
    assert "Reading train: kept 1 of 1" in caplog.text
    assert "Encoding train: kept 1 of 1" in caplog.text
    alone = project.build(made[0], version="1.0.0", data_dir=project.folder / "alone")
    assert files_of(published["path"]) == files_of(alone)


def test_other_content_with_the_same_size_and_time_is_noticed(project, made):
    source, file = made
    run, before = Run(grouped(project.spec(source))), file.stat()
    run.task("g.prepare")
    file.write_bytes(file.read_bytes().replace(b"cat", b"dog"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    move_to_another_machine(project.folder / "in")
    with pytest.raises(AirflowFailException, match=f"{file} was changed"):
        run.task("g.train.encode")


def test_clearing_prepare_mends_a_run_whose_input_was_written_again(project, made):
    source, file = made
    run = Run(grouped(project.spec(source)))
    run.task("g.prepare")
    os.utime(file, (1e9, 1e9))
    with pytest.raises(AirflowFailException, match=f"{file} was changed"):
        run.task("g.train.encode")
    assert run.all()["g.publish"]["changed"]


@pytest.mark.parametrize("copied", ["cat", "dog"])
def test_copy_of_a_clusters_workers_has_to_be_the_same_as_the_tasks(project, monkeypatch, copied):
    link, usual = project.folder / "input", engine.Engine.run
    for machine, word in [("task", "cat"), ("workers", copied)]:
        time.sleep(0.02)
        os.utime(project.file(f"{machine}/t.csv", f"x\n{word}\n"), (1e9, 1e9))

    def go_to(machine):
        link.unlink(missing_ok=True)
        link.symlink_to(project.folder / "in" / machine)

    def run_elsewhere(self, job):
        go_to("workers")
        try:
            usual(self, job)
        finally:
            go_to("task")

    go_to("task")
    monkeypatch.setattr(engine.Engine, "run", run_elsewhere)
    run = Run(grouped(project.spec(sources.CSV(link / "t.csv"))))
    if copied == "cat":
        assert run.all()["g.publish"]["changed"]
    else:
        with pytest.raises(Exception, match=r"t\.csv (was )?changed"):
            run.task("g.prepare")


def test_with_a_cache_only_new_files_are_hashed(project, monkeypatch):
    hashed, usual = [], digests.RangedReader
    monkeypatch.setattr(
        digests, "RangedReader", lambda file, *more: hashed.append(file.url) or usual(file, *more)
    )
    for day in "12":
        folder = project.parquet({"x": [day]}, f"{day}.parquet").path.parent
        Run(grouped(project.spec(sources.Parquet(folder), cache_dir=project.folder / "cache"))).all()
    assert hashed == [f"{folder}/1.parquet", f"{folder}/2.parquet"]


def test_data_dir_that_is_not_shared_is_named_as_the_cause(project):
    run = Run(grouped(project.spec(project.csv("x\n1\n"))))
    run.task("g.prepare")
    shutil.rmtree(project.data_dir)
    with pytest.raises(AirflowFailException, match="data_dir is not shared between them"):
        run.task("g.train.encode")
