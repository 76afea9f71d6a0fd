"""
The slim distribution, on each Airflow with the libraries of its day.

Airflow's constraint files are in no package registry. The releases up to the day of each stand in for them,
with the older pins that they are known to have.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_tfrecord.catalog.lifecycle import state_of
from tests.support.buckets import new_bucket
from tests.support.building import files_of, load
from tests.support.slim import install_slim

AIRFLOWS = {
    "2.11.0": ("2025-05-21", ["cloudpickle==2.2.1", "google-cloud-storage==2.19.0"]),
    "3.1.0": ("2025-09-26", []),
}


@pytest.mark.parametrize("release", AIRFLOWS)
def test_every_task_runs_in_the_full_install_or_says_what_to_install(project, gcs, release):
    if release < "3" and sys.version_info >= (3, 13):
        pytest.skip("Airflow 2 does not run on this Python")
    day, pins = AIRFLOWS[release]
    folder, root = project.folder / "venv", new_bucket(gcs)
    (older := project.folder / "older.txt").write_text("\n".join(pins))
    requirements = [f"apache-airflow=={release}", "apache-airflow-providers-sqlite"]
    added = install_slim(folder, requirements, ["--exclude-newer", day, "--constraint", older])
    assert added < 50_000_000
    environment = os.environ | {
        "AIRFLOW_HOME": str(project.folder / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).parent / "slim_dags"),
        # In Airflow 3.1.0, `dags test` does not put that folder on the path.
        "PYTHONPATH": str(Path(__file__).parent / "slim_dags"),
        "AIRFLOW__TFRECORD__DATA_DIR": root.url,
    }

    def airflow(*words, **settings):
        command = [folder / "bin/airflow", *words]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, env=environment | settings, cwd=project.folder, **options)

    # In the database, where the full install cannot look it up.
    lite = json.dumps({"conn_type": "sqlite", "host": str(project.folder / "lite.db")})
    for words in (
        ["db", "migrate"],
        ["connections", "add", "lite", "--conn-json", lite],
        ["dags", "reserialize"],
    ):
        done = airflow(*words)
        assert done.returncode == 0, done.stdout[-6000:]
    alone = airflow("dags", "test", "every_task", "2026-01-04")
    assert alone.returncode
    assert "set [tfrecord] python to its interpreter" in alone.stdout, alone.stdout[-6000:]

    done = airflow("dags", "test", "every_task", "2026-01-05", AIRFLOW__TFRECORD__PYTHON=sys.executable)
    assert done.returncode == 0, done.stdout[-6000:]
    assert "Published shop:2026.1.5" in done.stdout
    for name, content in files_of(root / "shop/2026.1.5").items():
        copied = project.file(f"copy/{name}", content).parent
    assert sorted((row["twice"], round(row["scaled"] * 49)) for row in load(copied)) == [
        (2 * n, n) for n in range(50)
    ]
    assert len(state_of(root / "shop").holds_on("2026.1.5")) == 1
    assert list(project.folder.glob("exported/part*"))


def test_extra_read_is_enough_to_read(project):
    dataset = project.build(project.csv("x\n7\n"), index=True)
    install_slim(project.folder / "venv", [], extras="[read]")
    program = (
        "import sys; from airflow_tfrecord import RecordReader, latest_version;"
        "print(len(RecordReader(latest_version(name='shop', data_dir=sys.argv[1]), split='train')))"
    )
    command = [project.folder / "venv/bin/python", "-P", "-c", program, project.data_dir]
    assert subprocess.check_output(command, text=True) == f"{dataset.splits['train'].num_examples}\n"
    program = "import sys, airflow_tfrecord as a; print(a.read_table(sys.argv[1], where='x > 1').to_pylist())"
    assert subprocess.check_output([*command[:3], program, dataset.path], text=True) == "[{'x': 7}]\n"
    query = [project.folder / "venv/bin/airflow-tfrecord", "query", dataset.path, "FROM train", "--json"]
    assert subprocess.check_output(query, text=True) == '{"x": 7}\n'
