"""One DAG through `airflow dags test`, on whichever Airflow is installed."""

import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

from tests.support.building import leftovers, load


def test_mapped_and_subclassed_operators_with_macros_and_site_defaults(project):
    for day in (4, 5, 6):
        project.csv("n\n" + "".join(f"{day}{n}\n" for n in range(10)), f"day=2026-01-0{day}/part.csv")
    old = project.build(project.csv("n\n1\n"), version="2025.1.100")
    environment = os.environ | {
        "AIRFLOW_HOME": str(project.folder / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).parent / "command_line_dags"),
        "AIRFLOW__TFRECORD__DATA_DIR": str(project.data_dir),
        "AIRFLOW__TFRECORD__CACHE_DIR": str(project.folder / "cache"),
        "RAW": str(project.folder / "in"),
    }
    for command in ("db migrate", "dags reserialize", "dags test mapped 2026-01-05T07:00:00+00:00"):
        program = Path(sys.executable).with_name("airflow")
        done = subprocess.run([program, *command.split()], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]

    version = project.data_dir / "shop/2026.1.507"
    assert sorted(row["n"] for row in load(version) + load(version, "test")) == list(range(40, 60))
    assert "Hello, 2026.1.507" in done.stdout + done.stderr
    assert (Path(old.path).exists(), leftovers(project.data_dir / "shop")) == (False, [])
    assert list(project.folder.glob("cache/shop/.entries/*.run"))

    database = sqlite3.connect(project.folder / "airflow/airflow.db")
    states = database.execute("SELECT task_id, state FROM task_instance").fetchall()
    assert {(task.startswith("no_data"), state) for task, state in states} == {
        (False, "success"),
        (True, "skipped"),
    }
    [[events]] = database.execute(
        "SELECT name FROM sqlite_master WHERE name IN ('asset_event', 'dataset_event')"
    )
    [[extra]] = database.execute(f"SELECT extra FROM {events}")
    assert json.loads(extra)["path"] == str(version)
