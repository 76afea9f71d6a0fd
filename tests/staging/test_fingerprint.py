"""Work is used again only if the code, the libraries and the files are the same."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest

import airflow_tfrecord
from airflow_tfrecord import sources
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import InvalidSpecError, StagingError
from airflow_tfrecord.staging import prepared
from airflow_tfrecord.storage import fingerprint, local
from airflow_tfrecord.storage.location import Location
from tests.support.building import head
from tests.support.stages import stages_of, through

pytestmark = pytest.mark.engine("in_process")

# These carry, show or schedule the data, and cannot change it.
NEUTRAL = """
    airflow apache_beam asgiref boto3 botocore click cloudpickle fastapi google google_crc32c grpc jinja2
    markupsafe openlineage packaging pydantic requests rich starlette tenacity torch tqdm urllib3 yaml
""".split()  # noqa: SIM905


def upgrade(monkeypatch, what):
    if what == "package":
        monkeypatch.setattr(fingerprint, "release", lambda: "9.0.0+next")
    else:
        upgraded = fingerprint.libraries() | {what: "999"}
        monkeypatch.setattr(fingerprint, "libraries", lambda: upgraded)


def test_every_library_that_the_package_imports_is_named_or_known_to_be_neutral():
    graph = grimp.build_graph("airflow_tfrecord", include_external_packages=True, cache_dir=None)
    imported = {name for name in graph.modules if "." not in name} - {"airflow_tfrecord", *NEUTRAL}
    owners = packages_distributions()
    for module in imported - sys.stdlib_module_names:
        assert {name.lower().replace("_", "-") for name in owners.get(module, [module])} & {
            *fingerprint.LIBRARIES
        }, module


def test_any_change_to_the_code_gives_another_release_and_its_place_does_not(tmp_path):
    copy = shutil.copytree(Path(airflow_tfrecord.__file__).parent, tmp_path / "airflow_tfrecord")
    program = "from airflow_tfrecord.storage.fingerprint import release; print(release(), end='')"

    def release():
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    assert release() == fingerprint.release()
    with (copy / "schema/dates.py").open("a") as file:
        file.write("\n")
    assert release() != fingerprint.release()


@pytest.mark.parametrize("what", ["package", "pyarrow", "Python"])
def test_upgrade_misses_the_cache(project, monkeypatch, caplog, what):
    def scaled(row):
        return {"x": airflow_tfrecord.transform.scale_to_0_1(row["x"])}

    def hits():
        caplog.clear()
        project.build(source, cache_dir=project.folder / "cache", transform=scaled)
        return list(map(int, re.findall(r"(\d+)(?: cache hits| of 1 units)", caplog.text)))

    caplog.set_level("INFO", "airflow_tfrecord")
    source = project.parquet({"x": [1, 2]})
    assert [hits(), hits()] == [[0], [1, 1, 1]]
    upgrade(monkeypatch, what)
    assert hits() == [0]


@pytest.mark.parametrize("stage", [0, 1, 3])
def test_retry_after_an_upgrade_keeps_no_receipt(project, monkeypatch, caplog, stage):
    caplog.set_level("INFO", "airflow_tfrecord")
    stages = stages_of(project.spec(project.csv("x\n1\n")))
    given = through(stages[: min(stage, 1)])
    for is_upgraded in (False, False, True):
        if is_upgraded:
            assert "kept 1 of 1" in caplog.text
            upgrade(monkeypatch, "pillow")
        caplog.clear()
        through(stages[min(stage, 1) : stage + 1], given)
    assert "kept" not in caplog.text


def test_task_refuses_a_build_that_other_code_has_prepared(project, monkeypatch):
    prepare, encode, *_ = stages_of(project.spec(project.csv("x\n1\n")))
    build = prepare(None)
    monkeypatch.setattr(prepared, "release", lambda: "9.0.0+next")
    with pytest.raises(StagingError, match="prepared by another release") as raised:
        encode(build)
    assert raised.value.stage == "prepare"


@pytest.mark.parametrize(("what", "has_cache"), [("package", False), ("pillow", True), ("pillow", False)])
def test_clusters_worker_needs_the_tasks_code_and_to_fill_a_cache_its_libraries(
    tmp_path, monkeypatch, what, has_cache
):
    folder = Location(str(tmp_path))
    context = WorkerContext.of(folder / "shop/1.0.0", folder, (), folder if has_cache else None).open()
    upgrade(monkeypatch, what)
    if what == "package" or has_cache:
        with pytest.raises(InvalidSpecError, match=r"a worker has (airflow-tfrecord 9|pillow 999)"):
            context.enter()
    else:
        assert context.enter() is None


@pytest.mark.parametrize("as_tasks", [False, True])
def test_link_to_files_with_the_same_sizes_and_times_gives_their_rows(project, monkeypatch, as_tasks):
    # Files that are written within one tick of the clock have one change time too.
    stamp_of = local.stamp_of
    monkeypatch.setattr(
        local, "stamp_of", lambda found: stamp_of(os.stat_result(found, {"st_mtime_ns": 1, "st_ctime_ns": 1}))
    )
    current = project.folder / "current"
    for colour in ("blue", "gray"):
        current.unlink(missing_ok=True)
        current.symlink_to(project.parquet({"x": [colour]}, f"{colour}/t.parquet").path.parent)
        for version in ("1.0.0", None):
            settings = {"version": version, "overwrite": True} if version else {"name": "other"}
            spec = project.spec(sources.Parquet(current), cache_dir=project.folder / "cache", **settings)
            assert head(through(stages_of(spec)) if as_tasks else project.run(spec)) == [{"x": colour}]
