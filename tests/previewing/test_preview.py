"""Trying a spec on a sample."""

import gzip
import itertools
import json

import pytest
from click.testing import CliRunner

from airflow_tfrecord import preview, sources, splitting, steps
from airflow_tfrecord import transform as tft
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from tests.support.building import files_of, types
from tests.support.every_source import every_spec
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")


def test_every_source_and_step_gives_what_its_build_does_and_nothing_is_stored(project):
    for name, settings in every_spec(project).items():
        spec, before = project.spec(name=name, **settings), files_of(str(project.folder))
        seen = preview(spec)
        assert files_of(str(project.folder)) == before, name
        built = project.run(spec)
        assert seen.features == types(built), name
        if name != "mixed":
            assert {n: s.num_examples for n, s in seen.splits.items()} == {
                n: s.num_examples for n, s in built.splits.items()
            }, name


def test_the_sample_comes_from_all_over_the_input_and_gives_its_size(project):
    for day in range(50):
        project.csv(
            "id,day\n" + "".join(f"{day * 1000 + n + 10**6},{day + 10}\n" for n in range(1000)),
            f"{day:02}.csv",
        )
    spec = project.spec(source=sources.CSV(project.folder / "in", key="id"), ratios={"train": 4, "test": 1})
    seen, built = preview(spec, rows=800), project.run(spec)
    days = set(seen.table["day"].to_pylist())
    assert (len(seen.table), len(days), min(days), max(days)) == (800, 16, 10, 59)
    assert seen.splits["train"].share == pytest.approx(0.8, abs=0.05)
    assert seen.splits["train"].num_bytes == pytest.approx(built.splits["train"].num_bytes, rel=0.1)


def test_the_end_of_a_large_file_is_not_read(project, monkeypatch):
    monkeypatch.setattr("airflow_tfrecord.previewing.sampling._READ_WHOLE_BYTES", 0)
    whole = gzip.compress(
        "".join(json.dumps({"n": n, "t": "x" * 200}) + "\n" for n in range(200_000)).encode(), 1
    )
    spec = project.spec(sources.JSONLines(project.file("cut.jsonl.gz", whole[:-100])))
    assert len(preview(spec, rows=10).table) == 10


def test_a_generator_is_asked_for_no_more_than_the_sample(project):
    numbers = itertools.count()
    seen = preview(project.spec(sources.Generator(lambda: ((n, {"n": n}) for n in numbers))), rows=20)
    assert (len(seen.table), next(numbers), seen.splits["train"].num_examples) == (20, 21, None)


def test_images_are_taken_from_every_folder(project):
    for kind, n in itertools.product("abc", range(10)):
        project.file(f"pets/{kind}/{n}.png", picture("PNG", seed=n))
    seen = preview(project.spec(sources.ImageFolder(project.folder / "in/pets")), rows=6)
    assert (sorted(seen.table["label"].to_pylist()), seen.splits["train"].num_examples) == (
        list("aabbcc"),
        30,
    )


def test_changes_and_doubts_are_listed_and_no_class_is_claimed(project):
    project.build(project.csv("kind,old\ncat,1\n"), features={"kind": "label"})
    before = files_of(str(project.data_dir))
    seen = preview(project.spec(project.csv("kind,new\nCat,x\ndog,y\n")))
    assert ["similar_classes" in doubt for doubt in seen.doubts] == [True]
    assert "New features, which 1.0.0 lacks: new." in seen.changes
    assert 'New classes in "kind", which 1.0.0 lacks: "Cat", "dog".' in seen.changes
    assert files_of(str(project.data_dir)) == before


def test_a_transform_is_fitted_on_the_sample(project):
    spec = project.spec(project.csv("x\n0\n4\n"), transform=lambda c: {"y": tft.scale_to_0_1(c["x"])})
    assert sorted(preview(spec).table["y"].to_pylist()) == [0, 1]


def test_what_cannot_be_sampled_or_is_wrong_is_an_error(project):
    with pytest.raises(InvalidSpecError, match="cannot be sampled"):
        preview(project.spec(sources.Beam(lambda: None)))
    with pytest.raises(BadInputError, match="row 2"):
        preview(project.spec(project.csv("x\n1\nno\n"), features={"x": "int64"}))
    with pytest.raises(BadInputError, match="Try a larger one"):
        preview(project.spec(project.csv("x\n1\n", steps=[steps.Where("x > 1")])))


def test_it_is_shown_as_text_that_hides_what_is_private(project):
    seen = preview(project.spec(project.csv("a,mail\n<b>[red],me@x.org\n"), private=["mail"]))
    assert "&lt;b&gt;[red]" in seen._repr_html_()
    assert "<b>[red]" in str(seen)
    assert "me@x.org" not in seen._repr_html_() + str(seen)


def test_dry_run(project):
    line = f"build shop --version 1.0.0 --data-dir {project.data_dir} --dry-run --split"
    shown = CliRunner().invoke(main, [*line.split(), f"train={project.csv('x,y' + chr(10) + '7,a').path}"])
    assert (shown.exit_code, project.data_dir.exists()) == (0, False)
    assert [" ".join(line.split()) for line in shown.stdout.splitlines()][:3] == [
        "Features",
        "x int64",
        "y text",
    ]
    assert "types come from a sample" in shown.stdout


def test_a_large_file_counts_for_more_than_a_small_one(project):
    for name, count in (("a", 19_000), ("b", 1000)):
        project.csv("n,part\n" + f"1,{name}\n" * count, f"{name}.csv")
    rule = splitting.ByColumn("part", values={"train": "a", "test": "b"})
    seen = preview(project.spec(source=sources.CSV(project.folder / "in"), split_by=rule))
    assert seen.splits["test"].num_examples == pytest.approx(1000, rel=0.05)
