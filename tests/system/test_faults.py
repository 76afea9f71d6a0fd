"""Interrupt a build at each of its writes to storage in turn, then run it again."""

import random
from datetime import timedelta
from functools import partial
from itertools import count

import pytest

from airflow_tfrecord import build, promote, withdraw
from airflow_tfrecord.catalog.lifecycle import aside_of, state_of
from airflow_tfrecord.commit import lease
from airflow_tfrecord.commit.holds import hold
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.stages.encode import encode_split
from airflow_tfrecord.stages.prepare import prepare_dataset
from airflow_tfrecord.stages.publish import publish_dataset
from airflow_tfrecord.storage.location import Location
from tests.support.building import files_of
from tests.support.every_source import every_spec
from tests.support.faults import KINDS, interrupted
from tests.support.lifecycle import Shop
from tests.support.stages import everything_in, finalized


@pytest.fixture
def retry(monkeypatch):
    """Build again, without waiting long for the lease of the publisher that died."""

    def run(spec):
        with monkeypatch.context() as patch:
            patch.setattr(lease, "LEASE_SECONDS", 0.3)
            return build(spec)

    return run


def faults(site):
    """Yield a folder, a write and a kind of fault. On disk every kind at every write, else a seeded one."""
    kinds = random.Random(4)
    for write in count():
        for kind in KINDS if site.front is None else [kinds.choice(KINDS)]:
            yield site.root / f"{write}-{KINDS.index(kind)}", write, kind


def visible(root):
    """Return the files of the version if TFDS would load it."""
    files = files_of(root / "shop/1.0.0")
    return files if "dataset_info.json" in files else None


@pytest.mark.timeout(1200)
def test_build_that_is_interrupted_at_any_write_ends_as_a_clean_one(site, project, retry):
    source = project.csv("id,kind\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(20)), key="id")

    def spec(root):
        return project.spec(
            source, version="1.0.0", data_dir=str(root), num_shards=2, features={"kind": "label"}
        )

    clean = files_of(build(spec(project.data_dir)))
    tried = 0
    for root, write, kind in faults(site):
        with interrupted(root, lambda index, *_, write=write: index == write, kind) as fault:
            build(spec(root))
        if not fault.has_struck:
            break
        assert visible(root) in (None, clean), (write, kind)
        assert files_of(retry(spec(root))) == clean, (write, kind)
        assert len(everything_in(root)) == len(clean), (write, kind)
        site.clear(root)
        tried += 1
    print(f"{tried} faults")
    assert tried > 40


@pytest.mark.timeout(1200)
@pytest.mark.usefixtures("without_pipelines")
def test_every_source_step_and_split_rule_ends_as_a_clean_build_after_any_write_before_planning(
    project, retry
):
    """What follows is the same for all of them, and is interrupted above."""
    kinds, tried = random.Random(5), 0
    for name, settings in every_spec(project).items():
        clean = files_of(project.build(version="1.0.0", data_dir=project.folder / name, **settings))
        for write in count():
            root = Location(str(project.folder / f"{name}-{write}"))
            spec = project.spec(version="1.0.0", data_dir=root.url, **settings)
            with (
                interrupted(
                    root, lambda index, *_, write=write: index == write, kinds.choice(KINDS)
                ) as fault,
                Engine() as engine,
            ):
                prepared = prepare_dataset(spec, engine, stays_here=True)
                for split in spec.split_names:
                    encode_split(prepared, split, engine)
            if not fault.has_struck:
                break
            assert files_of(retry(spec)) == clean, (name, write)
            tried += 1
    print(f"{tried} faults")
    assert tried > 40


@pytest.mark.timeout(1200)
@pytest.mark.usefixtures("without_pipelines")
def test_overwrite_that_is_interrupted_at_any_write_loses_nothing(site, project, retry):
    def spec(root, letter, shards, **settings):
        source = project.csv("x\n" + f"{letter}\n" * 3, f"{letter}/t.csv")
        return project.spec(source, version="1.0.0", data_dir=str(root), num_shards=shards, **settings)

    old, new = (
        files_of(build(spec(project.folder / letter, letter, n))) for letter, n in [("a", 2), ("b", 1)]
    )
    tried = 0
    for root, write, kind in faults(site):
        for name, data in old.items():
            (root / f"shop/1.0.0/{name}").write([data])
        splits = finalized(spec(root, "b", 1, overwrite=True))
        with interrupted(root, lambda index, *_, write=write: index == write, kind) as fault:
            publish_dataset(splits)
        if not fault.has_struck:
            break
        seen = visible(root)
        assert seen in ((old, new) if kind == "is full" else (old, new, None)), (write, kind)
        if seen is None:
            # Whatever is built next brings the old version back first, so it finds this content published.
            assert not retry(spec(root, "a", 2)).changed, (write, kind)
        assert files_of(retry(spec(root, "b", 1, overwrite=True))) == new, (write, kind)
        assert len(everything_in(root)) == len(new), (write, kind)
        site.clear(root)
        tried += 1
    print(f"{tried} faults")
    assert tried > 30


@pytest.mark.timeout(1200)
@pytest.mark.usefixtures("without_pipelines")
@pytest.mark.parametrize("change", ["promote", "hold", "withdraw", "undo", "correct"])
def test_change_to_a_published_version_that_is_interrupted_at_any_write(site, project, monkeypatch, change):
    old = files_of(Shop(project, Location(str(project.folder / "old"))).build("1.0.0"))
    new = files_of(Shop(project, Location(str(project.folder / "new"))).build("1.0.0", "right"))
    tried = 0
    for root, write, kind in faults(site):
        shop, version = Shop(project, root), root / "shop/1.0.0"
        for name, data in old.items():
            (version / name).write([data])
        if change in ("undo", "correct"):
            withdraw(version.url, reason="bad")
        # What comes before publishing is interrupted above.
        source = project.csv("x\nright\n")
        splits = change == "correct" and finalized(
            project.spec(source, version="1.0.0", data_dir=root.url, overwrite=True)
        )
        changes = {
            "promote": partial(promote, version.url, alias="production"),
            "hold": partial(hold, version, timedelta(days=1), "trainer"),
            "withdraw": partial(withdraw, version.url, reason="bad"),
            "undo": partial(withdraw, version.url, reason="good", undo=True),
            "correct": partial(shop.build, "1.0.0", "right", overwrite=True),
        }
        with interrupted(root, lambda index, *_, write=write: index == write, kind) as fault:
            publish_dataset(splits) if splits else changes[change]()
        if not fault.has_struck:
            break
        assert visible(root) in (None, new) if splits else old in (visible(root), files_of(aside_of(version)))
        with monkeypatch.context() as patch:
            patch.setattr(lease, "LEASE_SECONDS", 0.3)
            changes[change]()
        state, expected = state_of(shop.folder), {"withdraw": ({}, old), "correct": (new, {})}
        assert (files_of(version), files_of(aside_of(version))) == expected.get(change, (old, {})), (
            write,
            kind,
        )
        in_force = [name for name in ("aliases", "holds", "withdrawn") if len(getattr(state, name)) == 1]
        assert in_force == {"promote": ["aliases"], "hold": ["holds"], "withdraw": ["withdrawn"]}.get(
            change, []
        )
        site.clear(root)
        tried += 1
    # In a bucket, the least is three writes: taking the lease, the change, and giving the lease back.
    assert tried >= 3
