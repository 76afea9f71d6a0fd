"""Removing a person's rows from all that is stored of a dataset."""

import json
import logging
from datetime import timedelta
from itertools import count
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from airflow.providers.common.compat.sdk import DAG
from click.testing import CliRunner

from airflow_tfrecord import Checks, RecordReader, erase, latest_version, promote, read_table, steps, withdraw
from airflow_tfrecord import transform as tft
from airflow_tfrecord.catalog.lifecycle import aside_of, history_of
from airflow_tfrecord.catalog.outline import statistics_of
from airflow_tfrecord.catalog.verify import find_problems
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.cli import main
from airflow_tfrecord.commit import lease
from airflow_tfrecord.commit.holds import hold
from airflow_tfrecord.errors import CheckFailedError, InvalidSpecError, NotErasedError, VersionExistsError
from airflow_tfrecord.operators import EraseRowsOperator
from airflow_tfrecord.stages.prepare import prepare_dataset
from airflow_tfrecord.storage.location import Location
from tests.support.builders import Pets
from tests.support.building import files_of, load
from tests.support.dag_run import Run
from tests.support.engines import InProcessEngine
from tests.support.faults import interrupted
from tests.support.page import Shown, open_client

pytestmark = pytest.mark.engine("in_process")

ANN = "ann@x.org"
MAILS = [ANN if n % 5 == 0 else f"u{n}@x.org" for n in range(12)]


def people(project, mails=MAILS, **options):
    return project.csv(
        "id,mail\n" + "".join(f"{n},{m}\n" for n, m in enumerate(mails) if m), key="id", **options
    )


def erase_ann(folder, **options):
    return erase(str(folder), column="mail", values=[ANN], reason="request 17", **options)


def traces(folder):
    return [name for name, data in files_of(str(folder)).items() if ANN.encode() in data]


def records(path):
    version = Version.open(Location.parse(str(path)))
    return [record for name, _ in version.shards("all") for record in version.records(name)]


def problems(path):
    return list(find_problems(Version.open(Location.parse(str(path))), lambda _: None))


def command(*words, **options):
    return CliRunner().invoke(main, list(map(str, words)), **options)


def test_nothing_that_is_stored_has_the_rows_afterwards(project, site, caplog):
    settings = {"data_dir": site.root.url, "cache_dir": (site.root / "cache").url}
    aliased, withdrawn = (project.build(people(project), **settings) for _ in range(2))
    promote(aliased.path, alias="production")
    withdraw(withdrawn.path, reason="wrong")
    with pytest.raises(CheckFailedError):
        project.build(people(project), checks=Checks(min_examples=99), **settings)
    others, before = (
        [each for each in records(aliased.path) if ANN.encode() not in each],
        files_of(site.root.url),
    )
    counted = erase_ann(site.root / "shop", dry_run=True)
    assert (counted.num_examples, files_of(site.root.url)) == (6, before)

    caplog.set_level(logging.INFO, "airflow_tfrecord")
    done = erase_ann(site.root / "shop")
    assert (done.versions, done.removed) == (counted.versions, counted.removed)
    assert (traces(site.root), ANN in caplog.text + "".join(done.lines())) == ([], False)
    assert not [name for name in files_of(site.root.url) if name.endswith(".run") or ".rejected" in name]
    assert records(aliased.path) == records(aside_of(site.root.at(withdrawn.path))) == others
    assert latest_version(name="shop", data_dir=site.root.url, alias="production") == aliased.path
    assert problems(aliased.path) == []
    changes = [
        (c.version, c.examples, c.reason) for c in history_of(site.root / "shop") if c.action == "erase"
    ]
    assert changes == [("1.0.0", 3, "request 17"), ("2.0.0", 3, "request 17")]
    assert erase_ann(site.root / "shop").num_examples == 0


@pytest.mark.parametrize(
    "settings",
    [{"index": True}, {"file_format": "array_record"}, {"file_format": "parquet"}, {"num_shards": 12}],
    ids=str,
)
def test_the_version_is_as_if_the_rows_had_never_been_in_it(project, settings):
    built = project.build(people(project), **{"num_shards": 3} | settings)
    clean = project.build(people(project, [m != ANN and m for m in MAILS]), name="clean", index=True)
    erase_ann(project.data_dir / "shop")
    assert (records(built.path), problems(built.path)) == (records(clean.path), [])
    one, other = (statistics_of(Version.open(Location(each.path)))["train"] for each in (built, clean))
    assert (one.examples, one.features["mail"]) == (9, other.features["mail"])
    assert one.features["id"].numbers.mean == pytest.approx(other.features["id"].numbers.mean)
    if "file_format" not in settings:
        assert load(built) == load(clean)
    if "index" in settings:
        assert RecordReader(built.path)[8] == RecordReader(clean.path)[8]


def test_a_version_that_tfds_wrote_and_each_config(project):
    builders = [Pets(data_dir=project.data_dir, config=name) for name in ("small", "large")]
    for builder in builders:
        builder.download_and_prepare()
    assert erase(project.data_dir / "pets", column="size", values=[1], reason="asked").num_examples == 4
    assert [len(load(builder.data_dir)) for builder in builders] == [11, 29]


def test_a_value_within_a_list_and_in_the_lists_of_other_rows(project):
    rows = [
        {"id": ANN, "to": [{"mail": ANN}], "t": "a"},
        {"id": "b", "to": [], "t": "a"},
        {"id": "c", "to": [], "t": "c"},
    ]
    source = project.jsonl("\n".join(map(json.dumps, rows)), key="id", steps=[steps.Deduplicate("t")])
    built = project.build(source)
    erase(project.data_dir / "shop", column="to/mail", values=ANN, reason="asked")
    assert (read_table(built.path)["id"].to_pylist(), traces(project.data_dir), problems(built.path)) == (
        ["c"],
        [],
        [],
    )


@pytest.mark.parametrize("kind", ["dies before", "dies after"])
def test_after_a_kill_at_any_write_it_is_whole_and_can_be_run_again(project, site, kind, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.2)
    built = project.build(people(project), num_shards=2)
    stored = sorted(files_of(str(project.data_dir)).items(), key=lambda file: "dataset_info" in file[0])
    old = records(built.path)
    new, version = [each for each in old if ANN.encode() not in each], site.root / "shop/1.0.0"
    for at in count(0) if site.root.is_local else count(len(kind) % 5, 5):
        site.clear(site.root)
        for name, data in stored:
            (site.root / name).write([data])
        with interrupted(site.root, lambda index, *_, at=at: index == at, kind) as interruption:
            erase_ann(site.root / "shop")
        if not interruption.has_struck:
            break
        if site.root.is_local or (version / "dataset_info.json").stat():
            assert (records(version) in (old, new), problems(version)) == (True, []), at
        erase_ann(site.root / "shop", abandoned_after=timedelta(0))
        assert (records(version), problems(version), traces(site.root)) == (new, [], []), at
        assert [change.examples for change in history_of(site.root / "shop")] == [3], at
    assert at > 5


def test_what_cannot_be_searched_or_cleaned_is_named_once_the_rest_is_done(project):
    plain = project.build(people(project))
    project.build(project.csv("id\n1\n"), schema_from=None)
    project.build(people(project), features={"mail": "label"}, schema_from=None)
    prepare_dataset(project.spec(people(project)), InProcessEngine())
    with pytest.raises(NotErasedError) as raised:
        erase_ann(project.data_dir / "shop")
    for part in ('2.0.0 has no column "mail"', '3.0.0, a class of "mail"', "A build may be running"):
        assert part in str(raised.value)
    assert (ANN in str(raised.value), len(records(plain.path))) == (False, 9)


def test_a_hold_stops_it_until_it_is_released(project):
    first, second = (project.build(people(project)) for _ in range(2))
    hold(Location(second.path), timedelta(hours=1), "training")
    line = ["erase", project.data_dir / "shop", "--column", "mail", "--values-from", "-", "--reason", "asked"]
    stopped = command(*line, input=ANN)
    assert (stopped.exit_code, len(records(first.path))) == (1, 12)
    assert f"release {second.path}" in stopped.stderr
    assert command("release", second.path).exit_code == 0
    assert command(*line, input=ANN).stdout.splitlines()[-1] == f"Erased 3 examples from {second.path}"


def test_no_rebuild_brings_the_rows_back_without_overwrite(project, monkeypatch):
    spec = project.spec(people(project))
    project.run(spec)
    erase_ann(project.data_dir / "shop")
    with pytest.raises(VersionExistsError, match="Rows were erased"):
        project.run(spec)
    monkeypatch.setenv("AIRFLOW__TFRECORD__UI_DATA_DIRS", str(project.data_dir))
    assert "Erased 3 examples from 1.0.0 : request 17" in Shown(open_client()).click("shop").text("#changes")
    assert len(records(project.build(people(project), version="1.0.0", overwrite=True).path)) == 12


@pytest.mark.parametrize(
    "wrong", [{"values": []}, {"values": [""]}, {"reason": f"for {ANN}"}, {"column": ""}]
)
def test_wrong_arguments_are_refused(project, wrong):
    project.build(people(project))
    with pytest.raises(InvalidSpecError) as raised:
        erase(project.data_dir / "shop", **{"column": "mail", "values": [ANN], "reason": "asked"} | wrong)
    assert ANN not in str(raised.value)


def test_the_operator_takes_the_values_from_a_template_and_keeps_them_out_of_airflow(project):
    built = project.build(people(project))
    with DAG("forget") as dag:
        values = "{{ dag_run.conf['mails'] }}"
        task = EraseRowsOperator(
            task_id="erase",
            name="shop",
            data_dir=project.data_dir,
            column="mail",
            values=values,
            reason="asked",
        )
    result = Run(dag, conf={"mails": [ANN, "u1@x.org"]}).task("erase")
    assert (result["num_examples"], len(records(built.path)), "values" in task.template_fields) == (
        4,
        8,
        False,
    )
    assert history_of(Location(built.path).parent)[-1].by == "forget/2026-01-02/erase"


def test_list_gives_the_sound_datasets_beside_a_damaged_history(project):
    for name in ("bad", "good"):
        promote(project.build(people(project), name=name).path, alias="production")
    for file in (project.data_dir / "bad/.lifecycle").rglob("*.json"):
        file.write_text("{")
    listed = command("list", project.data_dir, "--json")
    assert (listed.exit_code, "good" in listed.stdout, "bad" in listed.stderr) == (1, True, True)
    assert json.loads(listed.stdout)


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (["2024-01-31T10:00:00+01:00", "2024-01-31T10:00:00+00:00"], "2024-01-31T10:00:00+01:00"),
        (["2024-01-31 10:00", "2024-01-30 10:00"], np.array(["2024-01-31T10:00"], "datetime64[ns]")),
        (["31.01.1980", "30.01.1980"], "31.01.1980"),
        (['"1,234,567"', "5"], "1,234,567"),
        (["1", "5"], "1.0"),
        (["1", "5"], pa.chunked_array([[1]])),
        (["true", "false"], True),
        ([str(UUID(int=1)), "x"], UUID(int=1)),
    ],
    ids=str,
)
def test_a_value_is_read_as_the_build_read_it(project, cells, value):
    built = project.build(project.csv(f"n,x\n0,{cells[0]}\n1,{cells[1]}\n"))
    erase(project.data_dir / "shop", column="x", values=value, reason="asked")
    assert read_table(built.path)["n"].to_pylist() == [1]


@pytest.mark.parametrize(("cell", "value"), [("7", "007"), ("7", "seven"), ("2024-02-01", "01/02/2024")])
def test_a_value_that_the_column_cannot_hold_is_named(project, cell, value):
    built = project.build(project.csv(f"n,x\n0,{cell}\n"))
    with pytest.raises(NotErasedError, match="Value number 1 does not fit"):
        erase(project.data_dir / "shop", column="x", values=[value], reason="asked")
    assert len(records(built.path)) == 1


def test_ids_that_a_transform_has_made_are_not_taken_for_the_values(project):
    def numbered(row):
        return {"user": tft.compute_and_apply_vocabulary(row["user"])}

    built = project.build(project.csv("user\n1\n2\n2\n0\n0\n0\n"), transform=numbered)
    with pytest.raises(NotErasedError, match=r"(?s)a transform has made.*a vocabulary"):
        erase(project.data_dir / "shop", column="user", values=[1], reason="asked")
    assert len(records(built.path)) == 6


def test_keys_of_a_transform_files_other_labels_and_the_records_beside_are_searched(project):
    def scaled(row):
        return {**row, "z": tft.scale_to_z_score_per_key(row["n"], row["mail"])}

    source = project.csv(f"n,mail,who\n1,{ANN},x\n2,b,{ANN}\n", f"{ANN}.csv")
    withdraw(project.build(source, transform=scaled, features={"who": "label"}).path, reason=f"has {ANN}")
    problems = " ".join(erase_ann(project.data_dir / "shop", dry_run=True).problems)
    for part in (
        "fitted transform",
        "manifest.json",
        'class of "who"',
        ".lifecycle/history",
        ".lifecycle/classes",
    ):
        assert part in problems


def test_the_other_values_of_rows_that_were_set_aside_or_dropped_go_too(project):
    table = f"id,mail,t,age\n1,{ANN},a,1\n2,b@x.org,a,1\n3,c@x.org,c,Elm St\n4,d@x.org,d,1\n"
    source = project.csv(table, key="mail", steps=[steps.Deduplicate("t")])
    built = project.build(source, features={"age": "int64"}, max_bad_records=1)
    erase(project.data_dir / "shop", column="id", values=[1, 3], reason="asked")
    assert (traces(project.data_dir), problems(built.path)) == ([], [])
    assert b"Elm St" not in files_of(built)["bad_records.jsonl"]
    erase(project.data_dir / "shop", column="id", values=[1, 3], reason="asked")
    assert len(history_of(Location(built.path).parent)) == 1
