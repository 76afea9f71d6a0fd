"""Interrupt a build at each of its writes to storage in turn, then run it again."""

import random
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from itertools import count

import pytest

from airflow_tfrecord import promote, withdraw
from airflow_tfrecord.catalog.lifecycle import aside_of, state_of
from airflow_tfrecord.commit import lease
from airflow_tfrecord.commit.holds import hold
from airflow_tfrecord.stages.publish import publish_dataset
from tests.support.building import files_of
from tests.support.every_source import every_spec
from tests.support.faults import KINDS, interrupted
from tests.support.lifecycle import Shop
from tests.support.stages import everything_in, finalized, stages_of, through

pytestmark = [pytest.mark.engine("in_process"), pytest.mark.timeout(1200)]
on_disk = pytest.mark.parametrize("site", ["disk"], indirect=True)


def faults(site, action, *, every_kind=True):
    """
    Interrupt an action at each write, each time from the files that are there now, and yield the fault.

    On disk, each write gets `every_kind` of fault. Otherwise a seed picks one. In the end, the files are
    those that the action leaves when nothing goes wrong.
    """
    saved, kinds = files_of(site.root.url), random.Random(4)
    for write in count():
        for kind in KINDS if every_kind and site.front is None else [kinds.choice(KINDS)]:
            with interrupted(site.root, lambda index, *_, write=write: index == write, kind) as fault:
                action()
            if not fault.has_struck:
                return
            with impatient():
                yield write, kind
            site.clear(site.root)
            site.root.each(lambda name: (site.root / name).write([saved[name]]), saved)


@contextmanager
def impatient():
    """Do not wait long for the lease of a publisher that died."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lease, "LEASE_SECONDS", 0.3)
        yield


def visible(site):
    """Return the files of the version if TFDS would load it."""
    files = files_of(site.root / "shop/1.0.0")
    return files if "dataset_info.json" in files else None


def sweep_stages(site, spec, clean, last=None, **options):
    """Interrupt each stage, up to the `last`, and retry it as Airflow does. Return the number of faults."""
    stages, given, tried = stages_of(spec), None, 0
    for at, stage in enumerate(stages[:last]):
        results = []
        for fault in faults(site, lambda: results.append(stage(given)), **options):  # noqa: B023
            assert visible(site) in (None, clean), (at, fault)
            assert files_of(through(stages[at:], given)) == clean, (at, fault)
            assert len(everything_in(site.root)) == len(clean), (at, fault)
            tried += 1
        given = results[-1]
    return tried


@pytest.fixture
def labelled(project, site):
    """Return a spec, and the files of a clean build of it."""
    source = project.csv("id,kind\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(20)), key="id")
    settings = {"version": "1.0.0", "num_shards": 2, "features": {"kind": "label"}}
    return project.spec(source, data_dir=site.root.url, **settings), files_of(
        project.build(source, **settings)
    )


def test_task_that_is_interrupted_at_any_write_ends_as_a_clean_one(site, labelled):
    assert sweep_stages(site, *labelled) > 40


@on_disk
def test_build_that_is_interrupted_at_any_write_ends_as_a_clean_one(site, project, labelled):
    (spec, clean), tried = labelled, 0
    for fault in faults(site, partial(project.run, spec)):
        assert visible(site) in (None, clean), fault
        assert files_of(project.run(spec)) == clean, fault
        assert len(everything_in(site.root)) == len(clean), fault
        tried += 1
    assert tried > 40


@on_disk
def test_every_source_step_and_split_rule_ends_as_a_clean_build_after_any_write_before_planning(
    site, project
):
    """What follows is the same for all of them, and is interrupted above."""
    tried = 0
    for name, settings in every_spec(project).items():
        clean = files_of(project.build(version="1.0.0", data_dir=project.folder / name, **settings))
        spec = project.spec(version="1.0.0", data_dir=site.root.url, **settings)
        tried += sweep_stages(site, spec, clean, last=2, every_kind=False)
        site.clear(site.root)
    assert tried > 40


def test_overwrite_that_is_interrupted_at_any_write_loses_nothing(site, project):
    def spec(root, letter, shards, **settings):
        source = project.csv("x\n" + f"{letter}\n" * 3, f"{letter}/t.csv")
        return project.spec(source, version="1.0.0", data_dir=str(root), num_shards=shards, **settings)

    old = files_of(project.run(spec(site.root, "a", 2)))
    new = files_of(project.run(spec(project.data_dir, "b", 1)))
    other = spec(site.root, "b", 1, overwrite=True)
    splits, tried = finalized(other), 0
    for write, kind in faults(site, partial(publish_dataset, splits)):
        seen = visible(site)
        assert seen in ((old, new) if kind == "is full" else (old, new, None)), (write, kind)
        if seen is None:
            # Whatever is built next brings the old version back first, so it finds this content published.
            assert not project.run(spec(site.root, "a", 2)).changed, (write, kind)
        assert files_of(publish_dataset(finalized(other))) == new, (write, kind)
        assert len(everything_in(site.root)) == len(new), (write, kind)
        tried += 1
    assert tried > 30


@pytest.mark.parametrize("change", ["promote", "hold", "withdraw", "undo", "correct"])
def test_change_to_a_published_version_that_is_interrupted_at_any_write(site, project, change):
    shop = Shop(project, site.root)
    [version] = shop.published(1)
    old = files_of(version)
    correct = project.spec(project.csv("x\nright\n"), version="1.0.0", data_dir=site.root.url, overwrite=True)
    new = files_of(project.build(correct.splits["train"], version="1.0.0"))
    if change in ("undo", "correct"):
        withdraw(version.url, reason="bad")
    # What comes before publishing is interrupted above.
    splits = finalized(correct) if change == "correct" else None
    action = {
        "promote": partial(promote, version.url, alias="production"),
        "hold": partial(hold, version, timedelta(days=1), "trainer"),
        "withdraw": partial(withdraw, version.url, reason="bad"),
        "undo": partial(withdraw, version.url, reason="good", undo=True),
        "correct": partial(publish_dataset, splits),
    }[change]
    files = {"withdraw": ({}, old), "correct": (new, {})}.get(change, (old, {}))
    in_force = {"promote": ["aliases"], "hold": ["holds"], "withdraw": ["withdrawn"]}.get(change, [])
    tried = 0
    for fault in faults(site, action):
        assert visible(site) in (None, new) if splits else old in (visible(site), files_of(aside_of(version)))
        action()
        assert (files_of(version), files_of(aside_of(version))) == files, fault
        state = state_of(shop.folder)
        assert [n for n in ("aliases", "holds", "withdrawn") if len(getattr(state, n)) == 1] == in_force
        tried += 1
    # In a bucket, the least is three writes: taking the lease, the change, and giving the lease back.
    assert tried >= 3
