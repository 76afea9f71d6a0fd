"""The example DAGs, on Airflow with PostgreSQL."""

import json
import os
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import psycopg
import pytest
import tensorflow_datasets as tfds
import yaml
from cryptography.fernet import Fernet

from airflow_tfrecord import latest_version
from airflow_tfrecord.storage.location import Location
from tests.support.airflow import BIN, SECRETS, DagRun
from tests.support.building import classes, files_of, load
from tests.support.loopback import wait_until
from tests.support.stages import everything_in

ROOT = Path(__file__).parents[2]
EVENTS = "assets/events?source_dag_id=monthly_flights"
RIDES = """
    CREATE TABLE rides AS SELECT n::bigint AS id, md5((n % 200)::text)::uuid AS rider_id,
        date '2026-01-01' + n % 40 AS day, 'city ' || n % 3 AS city, (n % 10) / 4.0 AS miles,
        n % 7 + 2.5 AS fare
    FROM generate_series(1, 4000) AS n;
    GRANT SELECT ON rides TO guarded
"""


@pytest.fixture
def data_dir(home_site):
    return home_site.data_dir


def runs_of(airflow, dag_id):
    return airflow.call("GET", f"dags/{dag_id}/dagRuns")["dag_runs"]


def backfill(airflow, *options):
    dates = ["--from-date=2013-01-01", "--to-date=2013-03-01", "--run-backwards", "--max-active-runs=2"]
    airflow.command("backfill", "create", "--dag-id=monthly_flights", *dates, *options)
    wait_until(
        lambda: all(
            b["completed_at"] for b in airflow.call("GET", "backfills?dag_id=monthly_flights")["backfills"]
        ),
        600,
        every=1,
    )
    runs = runs_of(airflow, "monthly_flights")
    assert [run["state"] for run in runs] == ["success"] * 3
    return sorted(runs, key=lambda run: run["logical_date"])


@pytest.mark.timeout(1200)
def test_backfill_builds_each_month_and_triggers_training_and_a_second_changes_nothing(airflow, data_dir):
    # Started before there is any version, its sensor has to wait in the triggerer.
    early = airflow.trigger("train_on_flights")
    wait_until(lambda: early.task("latest")["state"] == "deferred", 120, every=1)

    runs = backfill(airflow)
    assert runs[-1]["start_date"] < runs[0]["start_date"]
    assert any(
        a["start_date"] < b["end_date"] and b["start_date"] < a["end_date"] for a, b in combinations(runs, 2)
    )
    dataset = data_dir / "monthly_flights"
    assert sorted(path.name for path in dataset.glob("[!.]*")) == [f"2013.{month}.1" for month in range(1, 4)]
    assert tfds.builder_from_directory(dataset / "2013.1.1").info.splits["train"].num_examples == 26_398
    latest = latest_version(name="monthly_flights", data_dir=data_dir)
    assert latest == str(dataset / "2013.3.1")

    events = airflow.call("GET", EVENTS)["asset_events"]
    assert sorted(event["extra"]["version"] for event in events) == [
        f"2013.{month}.1" for month in range(1, 4)
    ]
    assert all(event["extra"]["num_examples.train"] > 20_000 for event in events)
    assert early.wait() == "success", early.log()
    [triggered, *_] = wait_until(
        lambda: [run for run in runs_of(airflow, "train_on_flights") if run["run_type"] == "asset_triggered"],
        120,
        every=1,
    )
    training = DagRun(airflow, "train_on_flights", triggered["dag_run_id"])
    assert training.wait() == "success", training.log()
    assert training.xcom("train")["path"] == latest
    assert 0 < training.xcom("train")["loss"] < 1

    before = everything_in(Location(str(dataset)))
    again = backfill(airflow, "--reprocess-behavior=completed")
    assert min(run["start_date"] for run in again) > max(run["end_date"] for run in runs)
    assert everything_in(Location(str(dataset))) == before
    assert airflow.call("GET", EVENTS)["total_entries"] == 3


def test_backfill_of_many_days_at_once_gives_each_class_one_id(airflow, data_dir):
    for day, pets in enumerate(["dog cat", "eel cat", "ant bee dog", "junk", "fox ant"], 1):
        (path := data_dir.parent / f"pets/2026-01-0{day}.csv").parent.mkdir(exist_ok=True)
        path.write_text("pet\n" + "\n".join(pets.split()))
    dates = ["--from-date=2026-01-01", "--to-date=2026-01-05", "--run-backwards", "--max-active-runs=4"]
    airflow.command("backfill", "create", "--dag-id=daily_pets", *dates)
    wait_until(
        lambda: airflow.call("GET", "backfills?dag_id=daily_pets")["backfills"][0]["completed_at"],
        600,
        every=1,
    )
    runs = sorted(runs_of(airflow, "daily_pets"), key=lambda run: run["logical_date"])
    assert [run["state"] for run in runs] == ["success", "success", "success", "failed", "success"]
    assert runs[1]["start_date"] < runs[4]["end_date"]

    names = {v.name: classes(v)["pet"] for v in (data_dir / "animals").glob("2026.*")}
    longest = max(names.values(), key=len)
    assert len(names) == 4
    assert all(own == longest[: len(own)] for own in names.values())
    assert sorted(longest[row["pet"]] for row in load(str(data_dir / "animals/2026.1.3"))) == [
        "ant",
        "bee",
        "dog",
    ]


def test_hand_wired_and_yaml_examples_run_and_report_lineage(airflow, data_dir):
    runs = [airflow.trigger("hand_wired"), airflow.trigger("airports")]
    assert [run.wait() for run in runs] == ["success"] * 2, [run.log() for run in runs]
    assert tfds.builder_from_directory(data_dir / "planes/1.0.0").info.splits["train"].num_examples == 3322
    assert tfds.builder_from_directory(data_dir / "airports/1.0.0").info.splits.total_num_examples == 1458

    def published():
        events = map(json.loads, (airflow.home / "lineage.jsonl").read_text().splitlines())
        return [
            e for e in events if e["job"]["name"] == "hand_wired.publish" and e["eventType"] == "COMPLETE"
        ]

    [event] = wait_until(published, every=1)
    [source], [output] = event["inputs"], event["outputs"]
    assert source["name"].endswith("nycflights13/data")
    assert (output["namespace"], output["name"]) == ("file", str(data_dir / "planes"))
    assert {field["name"]: field["type"] for field in output["facets"]["schema"]["fields"]}[
        "seats"
    ] == "int64"


def test_compose_file_publishes_its_ports_on_loopback_only():
    text = (ROOT / "docker-compose.yml").read_text()
    ports = [
        port for service in yaml.safe_load(text)["services"].values() for port in service.get("ports", [])
    ]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    if program := shutil.which("docker-compose"):
        subprocess.run([program, "config", "--quiet"], cwd=ROOT, check=True)


def test_compose_file_keeps_its_fernet_key_when_the_container_is_made_anew(tmp_path):
    text = (ROOT / "docker-compose.yml").read_text().replace("/keys/", f"{tmp_path}/")
    service = yaml.safe_load(text)["services"]["airflow"]

    def key_in(home):
        command = [
            word.replace("standalone", "config get-value core fernet_key") for word in service["command"]
        ]
        env = os.environ | {name: value for name, value in service["environment"].items() if "FERNET" in name}
        env |= {"AIRFLOW_HOME": str(tmp_path / home), "PATH": f"{BIN}:{env['PATH']}"}
        return subprocess.check_output(command, env=env, text=True).split()[-1]

    secret = Fernet(key_in("first")).encrypt(b"password")
    assert Fernet(key_in("second")).decrypt(secret) == b"password"
    assert (tmp_path / "fernet").stat().st_mode & 0o777 == 0o600


def test_rides_go_from_postgresql_to_splits_that_share_no_rider(airflow, database, data_dir):
    with psycopg.connect(database) as connection:
        connection.execute(RIDES)
    run = airflow.trigger("from_postgres")
    assert run.wait() == "success", run.log()

    published = run.xcom("rides.publish")
    train, test = (load(published["path"], split) for split in ("train", "test"))
    assert sorted(row["id"] for row in train + test) == [n for n in range(1, 4001) if n % 40 <= 30 and n % 10]
    assert {row["rider_id"] for row in train}.isdisjoint(row["rider_id"] for row in test)
    assert [row["rate"] for row in test] == pytest.approx([row["fare"] / row["miles"] for row in test])
    assert "partitions of one snapshot" in run.log("rides.prepare")
    seen = [
        run.log(),
        published,
        run.xcom("rides.prepare"),
        run.task("rides.prepare"),
        files_of(published["path"]),
    ]
    assert SECRETS["warehouse"] not in str(seen)
    assert latest_version(name="rides", data_dir=data_dir, alias="production") == published["path"]
    [woken] = wait_until(lambda: runs_of(airflow, "train_on_rides"), 120, every=1)
    training = DagRun(airflow, "train_on_rides", woken["dag_run_id"])
    assert (training.wait(), training.xcom("train")) == ("success", published["path"]), training.log()
