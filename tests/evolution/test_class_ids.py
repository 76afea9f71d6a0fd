"""A class keeps its id from one version to the next, and a change is seen where people look."""

import json
import re
import shutil
from datetime import timedelta

import pytest
import tensorflow_datasets as tfds
from click.testing import CliRunner

from airflow_tfrecord import Checks, load_spec, sources, withdraw
from airflow_tfrecord import transform as tft
from airflow_tfrecord.cli import main
from airflow_tfrecord.commit.cleaning import Cleaning
from airflow_tfrecord.errors import CheckFailedError, InvalidSpecError, StagingError, VersionExistsError
from airflow_tfrecord.splitting import Stratified
from airflow_tfrecord.stages.order import Stages
from airflow_tfrecord.stages.prepare import prepare_dataset
from airflow_tfrecord.stages.publish import publish_dataset
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.storage.location import Location
from tests.support.building import classes, content_of, files_of, head, load
from tests.support.dag_run import Run, grouped
from tests.support.engines import InProcessEngine
from tests.support.images import picture
from tests.support.stages import finalized

pytestmark = pytest.mark.engine("in_process")
LABEL = {"features": {"pet": "label"}}


def pets(project, cells):
    rows = "".join(f"{n},{cell}\n" for n, cell in enumerate(cells.split()))
    return project.csv(f"id,pet\n{rows}", f"{re.sub(r'[^a-zA-Z0-9]', '_', cells)}.csv")


def built(project, cells, **settings):
    return project.ordered(pets(project, cells), **LABEL | settings)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False).output


@pytest.mark.parametrize(
    ("before", "today", "names", "ids"),
    [
        ("dog cat", "emu dog ant", ["cat", "dog", "ant", "emu"], [3, 1, 2]),
        ("dog cat", "dog NULL", ["cat", "dog"], [1, -1]),
        ("dog cat", "NULL NULL", ["cat", "dog"], [-1, -1]),
        ("dog cat", "-1 -1", ["cat", "dog"], [-1, -1]),
        ("0 1 2", "1.0 0", [0, 1, 2], [1, 0]),
        ("0 1", "3", [0, 1, 2, 3], [3]),
        ("-1 1", "1", ["-1", "1"], [1]),
        ("-1 1", "-1", ["-1", "1"], [0]),
        ("-1 1", "1.0 0", ["-1", "1", "0"], [1, 2]),
        ("1 2 x", "2 3", ["1", "2", "x", "3"], [1, 3]),
        ("01 02 A1", "02", ["01", "02", "A1"], [1]),
        ("True", "TRUE false", ["True", "false"], [0, 1]),
        ("EU US", "NA", ["EU", "US", "NA"], [2]),
    ],
)
def test_classes_keep_their_ids_and_new_ones_follow_in_sorted_order(project, before, today, names, ids):
    built(project, before)
    dataset = built(project, today, checks=Checks(stable_schema=True))
    assert (classes(dataset)["pet"], [row["pet"] for row in load(dataset)]) == (names, ids)
    assert not built(project, today, version=dataset.version).changed


@pytest.mark.parametrize(
    ("before", "today", "message"),
    [
        ("0 1", "0 cat", 'declare features={"pet": ["0", "1", "cat"]}'),
        ("0 1", "1 -1", "ClassLabel(num_classes=2)"),
        ("cat dog", "0 1", 'If the numbers are ids, declare features={"pet": ["cat", "dog"]}'),
        ("cat dog", "Cat", "similar_classes"),
    ],
)
def test_value_that_may_not_be_a_new_class_stops_the_build(project, before, today, message):
    built(project, before)
    assert message in project.refusal(pets(project, today), max_bad_records=9, **LABEL)


def test_labels_in_lists_and_structs_keep_their_ids_also_on_a_day_without_any(project):
    def day(*tags):
        row = {
            "tags": tags,
            "things": [{"kind": tag} for tag in tags],
            "user": {"pet": tags[0]} if tags else None,
        }
        return project.jsonl(json.dumps(row))

    features = dict.fromkeys(("tags", "things/kind", "user/pet"), "label")
    project.build(day("dog"), features=features)
    assert classes(project.build(day())) == {path: ["dog"] for path in features}
    assert classes(project.build(day("ant"), features=features)) == {
        path: ["dog", "ant"] for path in features
    }


def image_folder(project, names):
    shutil.rmtree(project.folder / "in/t", ignore_errors=True)
    for name in names:
        project.file(f"t/{name}/a.png", picture("PNG"))
    return sources.ImageFolder(project.folder / "in/t")


def coco(project, names):
    project.file("c/a.png", picture("PNG"))
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": n, "name": each} for n, each in enumerate(names)],
        "annotations": [{"image_id": 1, "category_id": n, "bbox": [0, 0, 2, 3]} for n in range(len(names))],
    }
    return sources.COCO(project.file("c/coco.json", json.dumps(document)))


def version(project, names):
    features = {"label": tfds.features.ClassLabel(names=names)}
    return sources.Dataset(
        project.ordered(project.parquet({"label": names}), name="raw", features=features).path
    )


@pytest.mark.parametrize("source", [image_folder, coco, version])
def test_classes_that_the_input_names_keep_their_ids(project, source):
    def ids(names, **settings):
        dataset = project.ordered(source(project, names), **settings)
        rows, [known] = load(dataset), classes(dataset).values()
        return known, rows[0]["objects"]["label"] if source is coco else [row["label"] for row in rows]

    assert ids(["cat", "dog"]) == (["cat", "dog"], [0, 1])
    assert ids(["ant", "dog"], checks=Checks(stable_schema=True)) == (["cat", "dog", "ant"], [2, 1])
    assert ids(["cat"]) == (["cat", "dog", "ant"], [0])
    pinned = {"objects/label" if source is coco else "label": ["dog", "emu", "cat"]}
    assert ids(["cat", "dog"], features=pinned) == (["dog", "emu", "cat"], [2, 0])


@pytest.mark.parametrize(
    ("pinned", "values", "ids"),
    [
        (["dog", "cat"], ["cat", None], [1, -1]),
        (["no", "yes"], [1, 0], [1, 0]),
        ([30, 10, 0], [0, 30], [2, 0]),
    ],
)
def test_list_pins_the_classes(project, pinned, values, ids):
    dataset = project.ordered(project.parquet({"pet": values}), features={"pet": pinned})
    assert (classes(dataset)["pet"], [row["pet"] for row in load(dataset)]) == (list(map(str, pinned)), ids)
    assert "is not one of its classes" in project.refusal(pets(project, "emu"), features={"pet": pinned})


@pytest.mark.parametrize("pinned", [[], ["a", "a"], [True, False], ["a ", "b"], ["a\nb"], [""], [1.5]])
def test_list_that_cannot_be_classes_is_refused(project, pinned):
    with pytest.raises(InvalidSpecError, match='"pet"'):
        project.spec(pets(project, "a"), features={"pet": pinned})


def test_pinned_classes_go_on_when_the_pin_is_lifted(project):
    built(project, "cat dog")
    pinned = {"pet": ["dog", "cat"]}
    message = project.refusal(
        pets(project, "cat"), CheckFailedError, features=pinned, checks=Checks(stable_schema=True)
    )
    assert "with other ids for its classes" in message
    assert "do not stand for the same classes" in built(project, "cat", features=pinned).changes[0]
    assert classes(built(project, "ant"))["pet"] == ["dog", "cat", "ant"]
    assert classes(built(project, "bee", version="1.5.0"))["pet"] == ["cat", "dog", "bee"]


def test_list_that_only_adds_a_class_may_not_take_a_claimed_id(project):
    built(project, "a b", version="1.0.0")
    waiting = finalized(project.spec(pets(project, "z"), version="3.0.0", **LABEL))
    assert "('z',)" in project.refusal(pets(project, "c"), version="2.0.0", features={"pet": ["a", "b", "c"]})
    assert classes(publish_dataset(waiting))["pet"] == ["a", "b", "z"]


def test_numbers_that_are_given_other_ids_as_names_fail_the_check(project):
    built(project, "0 1")
    checks = Checks(stable_schema=True)
    project.refusal(pets(project, "0 1"), CheckFailedError, features={"pet": ["1", "0"]}, checks=checks)
    assert (
        "have names in only one"
        in built(project, "0 1", features={"pet": ["no", "yes"]}, checks=checks).changes[0]
    )


def test_version_that_starts_afresh_again_forgets_its_first_start(project):
    built(project, "a j k", version="2.0.0", schema_from=None)
    built(project, "a", version="2.0.0", schema_from=None, overwrite=True)
    assert classes(built(project, "b", version="3.0.0"))["pet"] == ["a", "b"]
    assert "go on from 3.0.0" in built(project, "c", version="1.0.0", schema_from=None).changes[1]


def test_evaluation_set_takes_the_ids_and_types_of_a_training_set(project):
    train = project.build(project.csv("pet,weight\ndog,1.5\ncat,2\nemu,3\n"), name="train", **LABEL)
    evaluate = {"name": "test", "schema_from": train.path}
    first = project.ordered(source := project.csv("pet,weight\nemu,1\n", "a.csv"), **evaluate)
    assert load(first) == [{"pet": 2, "weight": 1.0}]
    second = project.build(project.csv("pet\nfox\n"), **evaluate)
    assert 'New classes in "pet", which train:1.0.0 lacks: "fox".' in second.changes
    assert classes(project.build(project.csv("pet\nant\n"), **evaluate))["pet"][3:] == ["fox", "ant"]
    assert classes(project.build(project.csv("pet\ncat\n"), **evaluate)) == classes(train)
    assert source == project.csv("pet,weight\nemu,1\n", "a.csv")
    assert not project.ordered(source, version=first.version, **evaluate).changed


def test_fresh_start_forgets_the_classes_and_a_backfill_below_it_does_not(project):
    built(project, "cat dog", version="1.0.0")
    built(project, "junk", version="3.0.0")
    fresh = built(project, "cat dog", version="4.0.0", schema_from=None)
    assert fresh.changes == ["A fresh start: it takes no type and no class id from 3.0.0."]
    assert classes(built(project, "ant", version="2.0.0"))["pet"] == ["cat", "dog", "junk", "ant"]
    assert classes(built(project, "bee", version="5.0.0"))["pet"] == ["cat", "dog", "bee"]


def test_spec_that_always_starts_afresh_says_so_only_if_that_changes_something(project):
    changes = [built(project, cells, schema_from=None).changes for cells in ("b c", "b c", "a b")]
    assert list(map(len, changes)) == [0, 0, 2]


def test_build_that_a_fresh_start_has_overtaken_does_not_undo_it(project):
    built(project, "cat dog", version="1.0.0")
    spec = project.spec(pets(project, "cat"), version="3.0.0", **LABEL)
    splits = finalized(spec)
    built(project, "ant cat", version="2.0.0", schema_from=None)
    with pytest.raises(StagingError, match=r"2\.0\.0 has started afresh"):
        publish_dataset(splits)
    assert classes(project.run(spec))["pet"] == ["ant", "cat"]


def test_retention_withdrawal_and_a_day_without_the_label_forget_no_id(project):
    built(project, "cat")
    withdrawn = built(project, "dog")
    withdraw(withdrawn.path, reason="Wrong")
    project.build(project.csv("id\n1\n"))
    run("clean", project.data_dir / "shop", "--keep=1")
    last = built(project, "ant")
    assert classes(last)["pet"] == ["cat", "dog", "ant"]
    for path in (last.path, project.data_dir / "shop/3.0.0"):
        withdraw(path, reason="Wrong")
    assert classes(built(project, "bee"))["pet"] == ["cat", "dog", "ant", "bee"]
    built(project, "emu")
    with pytest.raises(VersionExistsError, match="same content"):
        built(project, "ant", version=last.version, overwrite=True)


def test_rebuild_changes_nothing_whatever_was_published_since(project):
    first = built(project, "dog", version="2.0.0")
    built(project, "ant", version="1.0.0")
    built(project, "bee", version="3.0.0")
    before = files_of(project.data_dir / "shop/.lifecycle"), files_of(first)
    assert not built(project, "dog", version="2.0.0").changed
    assert (files_of(project.data_dir / "shop/.lifecycle"), files_of(first)) == before
    assert classes(built(project, "cat", version="2.0.0", overwrite=True))["pet"] == [
        "dog",
        "ant",
        "bee",
        "cat",
    ]


def test_versions_that_were_each_built_on_their_own_go_on_from_the_highest(project):
    for number, cells in (("1.0.0", "cat dog"), ("3.0.0", "ant cat")):
        manifest = Location(built(project, cells, version=number, schema_from=None).path) / "manifest.json"
        manifest.write([json.dumps(json.loads(manifest.read()) | {"schema": None}).encode()])
    shutil.rmtree(project.data_dir / "shop/.lifecycle")
    assert not built(project, "cat dog", version="1.0.0").changed
    assert classes(built(project, "dog", version="2.0.0"))["pet"] == ["ant", "cat", "dog"]
    assert classes(built(project, "bee", version="4.0.0"))["pet"] == ["ant", "cat", "dog", "bee"]


def test_changes_are_in_the_notes_the_manifest_and_the_event_and_a_template_starts_afresh(project):
    project.build(project.csv("pet,old\ncat,1\n"), **LABEL)
    origin = "{{ dag_run.conf.get('schema_from', 'previous') }}"
    spec = project.spec(project.csv("pet,new\nant,1\n"), version="{{ ds }}", schema_from=origin, **LABEL)
    (usual := Run(grouped(spec), "2.0.0")).all()
    expected = [
        "New features, which 1.0.0 lacks: new.",
        "Lost features, which 1.0.0 has: old.",
        'New classes in "pet", which 1.0.0 lacks: "ant".',
    ]
    manifest = json.loads((project.data_dir / "shop/2.0.0/manifest.json").read_text())
    assert manifest["notes"] == manifest["schema"]["changes"] == expected
    assert usual.events[0][1]["changes"].splitlines() == expected
    (fresh := Run(grouped(spec), "3.0.0", {"schema_from": "None"})).all()
    assert fresh.events[0][1]["changes"].startswith("A fresh start")
    assert classes(project.data_dir / "shop/3.0.0") == {"pet": ["ant"]}


def test_diff_tells_added_and_removed_classes_from_renumbered_ones(project):
    two, three, moved = (built(project, c, schema_from=None).path for c in ("b c", "b c d", "a b"))
    assert 'label of 3 classes, with "d" added' in run("diff", two, three)
    assert 'label of 2 classes, without "d"' in run("diff", three, two)
    assert "with other ids" in run("diff", two, moved)


def test_yaml_and_the_command_line_pin_and_start_afresh(project):
    text = "name: shop\nversion: 1.0.0\ndata_dir: ../data\nsplits: {train: {kind: csv, path: table.csv}}\n"
    project.csv("pet\ncat\n")
    run("build", "--spec", project.file("a.yaml", text + "features: {pet: [dog, cat]}\nschema_from: null\n"))
    plain = project.file("b.yaml", text + "features: {pet: label}\n")
    for number, origin in enumerate(["previous", "none", project.data_dir / "shop/1.0.0"], 2):
        run("build", "--spec", plain, f"--version={number}.0.0", "--schema-from", origin)
    found = [classes(project.data_dir / f"shop/{number}.0.0")["pet"] for number in range(1, 5)]
    assert found == [["dog", "cat"], ["dog", "cat"], ["cat"], ["dog", "cat"]]
    assert load_spec(project.file("c.yaml", text + "schema_from: x/1.0.0")).schema_from.endswith("in/x/1.0.0")


@pytest.mark.parametrize("key", ["id", None])
def test_cache_keeps_the_earlier_units_when_a_class_is_added(project, caplog, key):
    source = sources.CSV(project.folder / "in/days", key=key)
    settings = {"source": source, "ratios": {"train": 1, "test": 1}, **LABEL}
    for day, pet in enumerate(["dog", "cat", "emu", "ant"]):
        rows = "".join(f"{day * 99 + n},{pet if n % 2 else 'dog'}\n" for n in range(60))
        project.csv(f"id,pet\n{rows}", f"days/{day}.csv")
        caplog.clear()
        caplog.set_level("INFO", "airflow_tfrecord")
        warm = project.build(cache_dir=project.folder / "cache", **settings)
        assert (f"kept {day} of {day + 1} units" in caplog.text) == (day > 0)
        assert content_of(warm) == content_of(project.build(data_dir=project.folder / "cold", **settings))
        cache = DatasetCache(Location(str(project.folder / "cache/shop")))
        Cleaning(1, timedelta(0), dry_run=False).run(Location(warm.path).parent, cache)


@pytest.mark.parametrize(
    ("cells", "first", "second"),
    [
        ("a b", ["a", "b"], ["b", "a"]),
        ("a b", ["a"], ["a", "b"]),
        ("a NA", ["a"], ["a", "NA"]),
        ("a 1", ["a", "b"], ["a", "b", "1"]),
    ],
)
def test_cache_misses_where_other_classes_change_a_row(project, cells, first, second):
    source, settings = pets(project, cells), {"max_bad_records": 1, "cache_dir": project.folder / "cache"}
    project.ordered(source, features={"pet": first}, **settings)
    assert [
        row["pet"] for row in head(project.ordered(source, features={"pet": second}, **settings))
    ] == cells.split()


def test_stratified_rows_stay_in_their_splits_when_a_class_is_added(project):
    def in_test(cells):
        source = project.csv("id,pet\n" + "".join(f"{n},{c}\n" for n, c in enumerate(cells)), key="id")
        dataset = project.build(
            source=source, ratios={"train": 1, "test": 1}, split_by=Stratified("pet"), **LABEL
        )
        return {row["id"] for row in head(dataset, "test") if row["pet"] != "a"}

    assert in_test("bc" * 9) == in_test("bc" * 9 + "aa")


def indexed(inputs):
    return {**inputs, "word": tft.compute_and_apply_vocabulary(inputs["word"])}


def test_vocabulary_that_is_fitted_anew_says_so_and_previous_keeps_it(project):
    def words(text, pet="dog", **settings):
        source = project.csv("word,pet\n" + "".join(f"{word},{pet}\n" for word in text), f"{text}.csv")
        dataset = project.ordered(source, **LABEL | {"transform": indexed} | settings)
        return dataset, [row["word"] for row in load(dataset)]

    assert words("aab", transform_from="previous")[1] == [0, 0, 1]
    kept, ids = words("bbac", "ant", transform_from="previous")
    assert (ids, classes(kept)["pet"]) == ([1, 1, 0, -1], ["dog", "ant"])
    assert words("b", "bee", transform=None, transform_from="previous")[1] == [1]
    assert not words("aab", version="1.0.0", transform_from="previous")[0].changed
    refitted, ids = words("bba")
    assert (ids, 'transform_from="previous"' in refitted.notes[-1]) == ([0, 0, 1], True)
    assert words("cca", transform_from="previous", schema_from=None)[1] == [0, 0, 1]


def test_previous_transform_is_refused_where_there_is_none_or_the_function_needs_more(project):
    source = project.csv("word,n\na,1\n")
    assert "no version yet" in project.refusal(source, InvalidSpecError, transform_from="previous")
    project.build(source, transform=indexed)
    scaled = {"transform": lambda inputs: {"n": tft.scale_to_0_1(inputs["n"])}, "transform_from": "previous"}
    assert "transform_from=None" in project.refusal(source, InvalidSpecError, **scaled)


def test_first_versions_that_are_built_at_once_do_not_end_with_two_vocabularies(project):
    settings = {"transform": indexed, "transform_from": "previous"}
    spec, engine = project.spec(project.csv("word\na\n", "a.csv"), **settings), InProcessEngine()
    splits = Stages(engine, ["train"], indexed).run(prepare_dataset(spec, engine))
    project.build(project.csv("word\nb\n"), **settings)
    with pytest.raises(StagingError, match="for want of an earlier one"):
        publish_dataset(splits)
