"""What each release has stored still opens, whole."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from airflow_tfrecord import RecordReader, SplitInfo, build, load_tf_dataset, sources, transform
from airflow_tfrecord.catalog.origin import origin_of
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import VersionExistsError
from airflow_tfrecord.staging import results
from airflow_tfrecord.storage.location import Location
from tests.released.store import ROOT, moved, scaled, spec_in
from tests.support.building import MISSING_INT, classes, files_of, load
from tests.support.dag_run import Run, grouped

pytestmark = pytest.mark.engine("in_process")

SAMPLES = sorted(Path(__file__).with_name("formats").iterdir())


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "stored")
    for sealed in (folder / "cache").rglob("*.json"):
        sealed.write_bytes(moved(sealed.read_bytes(), ROOT, str(folder)))
    return folder


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_versions_and_the_export_open(stored):
    plain, fitted = stored / "data/plain/1.0.0", stored / "data/scaled/1.0.0"
    assert [run("verify", folder).split()[1] for folder in (plain, fitted, stored / "export")] == [
        "3",
        "3",
        "4",
    ]
    assert '{"city": "Lima", "distance": 12.0, "id": 2}' in run("head", plain)
    facts = json.loads(run("inspect", plain, "--json"))
    assert (
        facts["bad_records"],
        facts["statistics"]["train"]["features"]["distance"]["numbers"]["mean"],
    ) == (1, 7.75)
    assert sorted(example["id"] for example in RecordReader(plain, decode=True)) == [1, 2, 3]
    applied = transform.load(fitted).apply({"id": [9], "city": ["Lima"], "distance": [12]})
    assert applied.to_pylist() == [{"city": 1, "distance": 1, "id": 9}]
    content = json.loads((plain / "manifest.json").read_text())["content"]
    assert origin_of(Location(str(plain)), content).dag_id == "grouped"


def test_same_spec_is_refused_where_the_rules_have_changed(stored):
    before = files_of(stored / "data/plain/1.0.0")
    with pytest.raises(VersionExistsError, match="the rules have changed"):
        build(spec_in(stored, "plain", index=True))
    assert files_of(stored / "data/plain/1.0.0") == before


@pytest.mark.parametrize(
    "stored", [path for path in SAMPLES if (path / "data/filled").exists()], indirect=True
)
def test_same_spec_finds_its_version_unchanged_where_they_have_not(stored):
    assert not build(spec_in(stored, "filled", fill={"distance": 0})).changed


def test_absent_float_reads_as_nan_and_is_stored_so_in_a_derived_version(stored, project):
    plain = stored / "data/plain/1.0.0"
    derived = project.build(sources.Dataset(plain))
    for rows in (RecordReader(plain, decode=True), load_tf_dataset(plain).as_numpy_iterator(), load(derived)):
        assert sorted(str(row["distance"]) for row in rows) == ["12.0", "3.5", "nan"]


def test_cache_is_kept_while_its_version_is_and_is_never_used(stored, caplog):
    caplog.set_level("INFO", "airflow_tfrecord")
    assert run("clean", stored / "data/scaled", "--cache-dir", stored / "cache") == "Nothing to remove.\n"
    warm = build(
        spec_in(stored, "scaled", transform=scaled, cache_dir=stored / "cache", data_dir=stored / "warm")
    )
    assert files_of(warm) == files_of(
        build(spec_in(stored, "scaled", transform=scaled, data_dir=stored / "cold"))
    )
    assert "kept" not in caplog.text


@pytest.mark.parametrize("stored", [path for path in SAMPLES if (path / "data/gaps").exists()], indirect=True)
def test_aliases_holds_withdrawals_and_optional_features_open(stored):
    dataset = stored / "data/gaps"
    [listed] = json.loads(run("list", dataset, "--json"))["datasets"]
    assert [(v["version"], v["state"], v["aliases"], len(v["holds"])) for v in listed["versions"]] == [
        ("4.0.0", "withdrawn", [], 0),
        ("3.0.0", "published", [], 1),
        ("2.0.0", "published", ["production"], 0),
        ("1.0.0", "published", [], 0),
    ]
    assert [change["action"] for change in listed["history"]] == ["promote", "promote", "hold", "withdraw"]
    run("withdraw", dataset / "4.0.0", "--undo", "--reason=They were right")
    run("promote", dataset / "4.0.0", "--alias=staging")
    run("clean", dataset, "--keep=1")
    assert sorted(path.name for path in dataset.glob("[0-9]*")) == ["2.0.0", "3.0.0", "4.0.0"]
    run("verify", dataset / "4.0.0")
    first, gap, _ = map(json.loads, run("head", dataset / "4.0.0").splitlines())
    day = 1767312000 * 10**6
    assert first == {"id": 1, "real": 1.5, "whole": 7, "flag": True, "word": "a", "kind": "cat", "day": day}
    assert gap == dict.fromkeys(first) | {"id": 2}


@pytest.mark.parametrize("stored", [path for path in SAMPLES if (path / "data/gaps").exists()], indirect=True)
def test_dataset_goes_on_with_its_ids_after_one_stop_for_its_optional_numbers(stored, project):
    source = project.csv((stored / "gaps.csv").read_text().replace("cat", "ant"), key="id")
    dataset = {"name": "gaps", "data_dir": stored / "data", "shuffle": False}
    message = project.refusal(source, version="5.0.0", **dataset)
    for setting in ('fill={"flag": False}', 'features={"whole": "float32"}', 'features={"whole": "int64"}'):
        assert setting in message
    chosen = project.build(
        source, version="5.0.0", features={"whole": "int64"}, fill={"flag": False}, **dataset
    )
    later = project.build(source, version="6.0.0", fill={"flag": False}, **dataset)
    assert classes(chosen) == classes(later) == {"kind": ["cat", "dog", "ant"]}
    assert [row["whole"] for row in load(later)] == [7, MISSING_INT, 9]


def test_fitted_transform_is_kept_for_the_next_version(stored):
    kept = build(spec_in(stored, "scaled", version="2.0.0", transform=scaled, transform_from="previous"))
    assert run("head", kept.path) == run("head", stored / "data/scaled/1.0.0")


def test_xcoms_are_read(stored):
    xcoms = json.loads((stored / "xcoms.json").read_text())
    assert results.Build.from_xcom(xcoms["g.prepare"]).version_dir.url == f"{ROOT}/data/plain/1.0.0"
    assert results.EncodedSplit.from_xcom(xcoms["g.train.encode"]).num_examples == 3
    assert results.PlannedSplit.from_xcom(xcoms["g.train.plan"]).num_shards == 1
    assert results.WrittenSplit.from_xcom(xcoms["g.train.write"]).planned.split == "train"
    assert SplitInfo.from_xcom(xcoms["g.train.finalize"]).shard_lengths == [3]


def test_results_and_events_keep_their_fields(stored):
    old, run = json.loads((stored / "xcoms.json").read_text()), Run(grouped(spec_in(stored, "again")))
    new = run.all() | {"event": run.events[0][1]}
    assert {task: old[task].keys() - new[task].keys() for task in old} == {task: set() for task in old}
