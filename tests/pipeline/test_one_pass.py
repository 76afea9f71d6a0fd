"""Large text files are encoded as they are scanned. The result is that of two passes, whatever the guess."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from airflow_tfrecord import build, sources
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline import spool
from airflow_tfrecord.stages import prepare
from airflow_tfrecord.stages.encode import encode_split
from airflow_tfrecord.stages.prepare import guess, prepare_dataset
from tests.support.building import classes, files_of, head, types
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

ROWS = 300


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("airflow_tfrecord.sources.files.UNIT_BYTES", 2000)
    monkeypatch.setattr("airflow_tfrecord.sources.csv.reader._BLOCK_BYTES", 500)
    monkeypatch.setattr("airflow_tfrecord.sources.files.lines._BLOCK_BYTES", 500)
    monkeypatch.setattr("airflow_tfrecord.sources.batching.BATCH_BYTES", 5000)
    monkeypatch.setattr("airflow_tfrecord.sources.json.flat.BATCH_BYTES", 1000)


def table(project, late=None, kind="csv", **options):
    """Rows of which the last but one has some `late` values."""
    rows = [{"id": f"k{n}", "n": n, "x": n / 4, "pet": ["cat", "dog"][n % 2]} for n in range(ROWS)]
    rows[-2] |= late or {}
    if kind == "jsonl":
        return project.jsonl("\n".join(map(json.dumps, rows)), **{"key": "id"} | options)
    lines = [",".join("" if value is None else str(value) for value in row.values()) for row in rows]
    return project.csv("\n".join(["id,n,x,pet", *lines]), **{"key": "id"} | options)


@pytest.fixture
def built(project, monkeypatch):
    """Build, check that two passes give the same, and count the parts that were read, and those spooled."""
    work, store, guessed = Counter(), spool._store, guess._guessed

    def counting(read):
        return lambda self, unit: work.update(reads=unit.stop is not None) or read(self, unit)

    for kind in (sources.CSV, sources.JSONLines):
        monkeypatch.setattr(kind, "read_file", counting(kind.read_file))
    monkeypatch.setattr(spool, "_store", lambda *a: work.update(spooled=1) or store(*a))
    # The sample does not count.
    monkeypatch.setattr(guess, "_guessed", lambda *a: [guessed(*a), work.clear()][0])

    def build(train, **settings):
        work.clear()
        spec = project.spec(train, **settings)
        result, done = project.run(spec), +work
        with monkeypatch.context() as patch:
            patch.setattr(prepare, "with_early_encoders", lambda listed, *_: listed)
            work.clear()
            usual = project.run(replace(spec, data_dir=project.folder / "usual"))
        assert files_of(result) == files_of(usual)
        assert result.notes == usual.notes
        assert work["reads"] == work["spooled"] > 2
        return result, done == {"reads": work["reads"]}

    return build


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_each_part_is_parsed_once_and_none_is_spooled(project, built, kind):
    for _ in range(2):
        dataset, is_one_pass = built(table(project, kind=kind), features={"pet": "label"})
        assert is_one_pass
        assert sorted(row["n"] for row in head(dataset)) == list(range(ROWS))


@pytest.mark.parametrize(
    "settings", [{"on_duplicate": "first"}, {"statistics": False}, {"max_bad_records": 5}, {"index": True}]
)
def test_settings_that_leave_it_at_one_pass(project, built, settings):
    assert built(table(project), **settings)[1]


def test_rows_are_divided_by_their_keys_in_that_pass(project, built):
    dataset, is_one_pass = built(None, source=table(project), ratios={"train": 0.8, "test": 0.2})
    assert is_one_pass
    assert len(head(dataset)) + len(head(dataset, "test")) == ROWS


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("late", "column", "type_"),
    [
        ({"n": 2.5}, "n", "float32"),
        ({"n": None}, "n", "float32"),
        ({"x": 1e30}, "x", "float64"),
        ({"pet": None}, "pet", "text"),
    ],
)
def test_a_late_value_decides_the_type_of_all_rows(project, built, kind, late, column, type_):
    dataset, is_one_pass = built(table(project, late, kind))
    assert not is_one_pass
    assert type_ in types(dataset)[column]


def test_a_late_code_that_fits_the_guess_still_makes_text(project, built):
    dataset, _ = built(table(project, {"n": "007"}))
    assert {"0", "007", "299"} < {row["n"] for row in head(dataset)}


def test_a_late_column_is_not_lost(project, built):
    dataset, _ = built(table(project, {"extra": "here"}, "jsonl"))
    assert "here" in {row.get("extra") for row in head(dataset)}


def test_the_earlier_version_tells_what_the_first_rows_do_not(project, built):
    late = table(project, {"n": 2.5, "pet": "ant"})
    assert not built(late, features={"pet": "label"})[1]
    dataset, is_one_pass = built(late)
    assert is_one_pass
    assert classes(dataset) == {"pet": ["ant", "cat", "dog"]}
    assert classes(built(table(project, {"n": 2.5, "pet": "bee"}))[0]) == {
        "pet": ["ant", "cat", "dog", "bee"]
    }


def test_a_misfit_stops_prepare_and_is_named_by_its_row(project):
    project.build(table(project))
    spec = project.spec(table(project, {"n": 2.5}))
    with project.engine.of(spec) as engine, pytest.raises(BadInputError, match=f"row {ROWS - 1}: .*2.5"):
        prepare_dataset(spec, engine)


@pytest.mark.parametrize("late", [{"id": None}, {"pet": "a,b"}])
def test_a_bad_record_has_its_number_in_the_file(project, built, late):
    dataset, _ = built(table(project, late), max_bad_records=1)
    assert f"row {ROWS - 1}" in files_of(dataset)["bad_records.jsonl"].decode()
    assert len(head(dataset)) == ROWS - 1


def test_a_repeated_key_is_found_and_the_first_row_kept(project, built):
    source = table(project, {"id": "k3"})
    message = project.refusal(source)
    assert "row 4" in message
    assert f"row {ROWS - 1}" in message
    assert [row["n"] for row in head(built(source, on_duplicate="first")[0]) if row["id"] == "k3"] == [3]


def test_an_error_in_the_middle_of_a_part_is_not_lost(project):
    source = table(project, kind="jsonl")
    source.path.write_bytes(source.path.read_bytes().replace(b'"k298"', b'"\xff"'))
    assert "UTF-8" in project.refusal(source, max_bad_records=9)


def test_options_hold_when_a_part_is_parsed_again(project, built):
    lines = [f"k{n};{n},5;0{n % 9 + 1}.02.2026;{'-' if n == 298 else n};x" for n in range(ROWS)]
    options = {"null_values": ["-"], "date_format": "%d.%m.%Y", "skip_rows": 1, "columns": ["x", "day", "n"]}
    source = project.csv(
        "\n".join(["Title", *lines]), key="id", column_names=["id", "x", "day", "n", "o"], **options
    )
    dataset, is_one_pass = built(source)
    assert not is_one_pass
    assert types(dataset).keys() == {"id", "x", "day", "n"}


@pytest.mark.parametrize(("options", "settings"), [({"key": None}, {}), ({"key": "n"}, {"shuffle": False})])
def test_rows_that_go_by_their_order_take_two_passes(project, built, options, settings):
    assert not built(table(project, **options), **settings)[1]


def test_encode_makes_a_damaged_run_again_from_the_file(project):
    spec = project.spec(table(project))
    with project.engine.of(spec) as engine:
        prepared = prepare_dataset(spec, engine)
        first, *others = sorted(project.data_dir.rglob("*.run"))
        whole = first.read_bytes()
        first.write_bytes(whole[:-1])
        assert encode_split(prepared, "train", engine).num_examples == ROWS
    assert sorted(project.data_dir.rglob("*.run")) == [first, *others]
    assert first.read_bytes() == whole


def test_workers_and_the_task_agree_on_the_names(project, caplog):
    caplog.set_level("INFO")
    build(project.spec(table(project), workers=2, features={"pet": "label"}))
    assert "Encoding train: kept 4 of 4 units" in caplog.text


@pytest.fixture
def guessing(monkeypatch):
    """All that the guess takes from its sources."""
    items, guessed = [], guess._guessed

    def noting(read):
        return lambda self, unit: (items.append(item) or item for item in read(self, unit))

    def watched(*arguments):
        with monkeypatch.context() as patch:
            for kind in (sources.CSV, sources.JSONLines):
                patch.setattr(kind, "read_file", noting(kind.read_file))
            return guessed(*arguments)

    monkeypatch.setattr(guess, "_guessed", watched)
    return items


def test_the_guess_loads_no_images(project, guessing):
    project.file("a.png", picture("PNG"))
    source = project.csv("id,image\n" + "".join(f"key{n:09},a.png\n" for n in range(120)), key="id")
    for features in ({"image": "image"}, {}):
        assert types(project.build(source, features=features))["image"].startswith("image")
    assert guessing == []


def test_the_guess_does_not_search_a_file_for_totals(project, guessing):
    source = table(project)
    source.path.write_text(source.path.read_text().replace("k7,", "Total Recall,"))
    assert len(head(project.build(source))) == ROWS
    assert guessing == []


def test_the_guess_ends_at_a_bad_record(project, guessing):
    source = project.jsonl('{"id": 0}\n{"id": 1}\n' + "{'id': 1}\n" * 3000, key="id")
    assert "row 3" in project.refusal(source)
    assert len(guessing) == 1


def test_a_small_or_empty_file_beside_a_large_one_leaves_that_in_one_pass(project, caplog):
    caplog.set_level("INFO")
    project.csv("id,n,x,pet\n", "a.csv")
    test = project.csv("id,n,x,pet\nt,1,0.5,cat\n", "test/b.csv", key="id")
    train = sources.CSV([project.folder / "in/a.csv", table(project).path], key="id")
    project.build(splits={"train": train, "test": test})
    assert "Encoding train: kept 4 of 4 units" in caplog.text


def test_one_pass_in_a_bucket_gives_what_it_does_on_disk(project, bucket_site, caplog):
    caplog.set_level("INFO")
    source = table(project)
    built = project.build(source, data_dir=bucket_site.root.url)
    assert "Encoding train: kept 4 of 4 units" in caplog.text
    assert files_of(built) == files_of(project.build(source, version=built.version))
