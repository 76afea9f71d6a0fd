"""Builds that overlap, fail and die give each class one id."""

import os
import random
import time
from contextlib import suppress
from datetime import timedelta

import pytest
from msgspec.structs import replace

from airflow_tfrecord import Checks, withdraw
from airflow_tfrecord.commit import lease
from airflow_tfrecord.commit.cleaning import Cleaning
from airflow_tfrecord.errors import BadInputError, CheckFailedError, CorruptDatasetError, StagingError
from airflow_tfrecord.provider.sdk import AirflowFailException
from airflow_tfrecord.spec.publishing import Publishing
from airflow_tfrecord.stages.publish import publish_dataset
from tests.support.building import classes, head
from tests.support.dag_run import Run, grouped
from tests.support.faults import KINDS, interrupted
from tests.support.stages import finalized, stages_of, through

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def spec_of(project):
    def spec(number, pets, **settings):
        source = project.csv("pet\n" + "".join(f"{pet}\n" for pet in pets), f"{number}.csv")
        return project.spec(
            source, version=f"{number}.0.0", features={"pet": "label"}, shuffle=False, **settings
        )

    return spec


def names_of(dataset):
    return "".join(classes(dataset)["pet"])


def prepared(spec, run=""):
    return stages_of(spec, run)[0](None)


def clean(dataset, keep=None, abandoned_after=timedelta(0)):
    Cleaning(keep, abandoned_after, dry_run=False).run(dataset, None)


def test_build_takes_on_a_claimed_id_only_if_it_needs_a_later_one(project, spec_of):
    project.run(spec_of(1, "m"))
    waiting = finalized(spec_of(2, "z"))
    assert names_of(project.run(spec_of(3, "m"))) == "m"
    assert names_of(project.run(spec_of(4, "a"))) == "mza"
    assert names_of(publish_dataset(waiting)) == "mz"


@pytest.mark.parametrize("end", ["rejected", "bad input", "cleaned", "old", "built again", "mended"])
def test_build_that_does_not_publish_leaves_no_class_behind(project, spec_of, end):
    project.run(spec_of(1, "m"))
    junk = spec_of(
        2,
        "jj",
        checks=Checks(min_examples=9) if end == "rejected" else None,
        num_shards=9 if end == "bad input" else None,
    )
    with suppress(BadInputError):
        build = prepared(junk)
    if end == "rejected":
        with pytest.raises(CheckFailedError):
            through(stages_of(junk)[1:], build)
    elif end == "cleaned":
        clean(build.version_dir.parent)
    elif end == "old":
        os.utime(build.area.claim.url, (time.time() - 8 * 86400,) * 2)
    elif end != "bad input":
        assert names_of(through(stages_of(spec_of(2, "a"), "" if end == "mended" else "another run"))) == "ma"
    assert names_of(project.run(spec_of(3, "a"))) == "ma"


def test_row_that_fails_only_in_encode_gives_up_the_claim_too(project):
    settings = {"features": {"pet": "label", "n": "int64"}}
    with pytest.raises(AirflowFailException, match="is not an int64"):
        Run(grouped(project.spec(project.csv("pet,n\nj,x\n"), **settings))).all()
    assert names_of(project.build(project.csv("pet,n\na,1\n"), **settings)) == "a"


@pytest.mark.parametrize("other", ["m", "a"])
def test_rejected_build_is_published_after_all_unless_its_id_is_taken(project, spec_of, other):
    project.run(spec_of(1, "m"))
    spec = spec_of(2, "z", checks=Checks(min_examples=2))
    splits = finalized(spec)
    with pytest.raises(CheckFailedError):
        publish_dataset(splits)
    project.run(spec_of(3, other))
    lifted = (
        [replace(s, build=replace(s.build, as_declared=["checks"])) for s in splits],
        Publishing.of(spec_of(2, "z")),
    )
    if other == "m":
        assert names_of(publish_dataset(*lifted)) == "mz"
    else:
        with pytest.raises(StagingError, match="other classes have them now"):
            publish_dataset(*lifted)


@pytest.mark.parametrize("own", ["m", "z"])
def test_tasks_that_each_prepare_the_same_build_agree(project, spec_of, own):
    project.run(spec_of(1, "m"))
    junk, spec = prepared(spec_of(2, "j")), spec_of(5, own)
    first = prepared(spec)
    junk.area.clear()
    project.run(spec_of(4, "a"))
    assert prepared(spec) == first


def test_version_whose_publisher_died_keeps_its_ids_after_retention(project, spec_of):
    project.run(spec_of(3, "m"))
    splits = finalized(spec_of(1, "z"))
    dataset = splits[0].build.version_dir.parent
    with interrupted(dataset, lambda _, method, url: method == "rename_folder", "dies after"):
        publish_dataset(splits)
    assert names_of(dataset / "1.0.0") == "mz"
    clean(dataset, keep=1)
    assert dataset.folder_names() == ["3.0.0"]
    assert names_of(project.run(spec_of(4, "a"))) == "mza"


@pytest.mark.parametrize("run", ["", "another"])
def test_build_that_died_while_it_published_leaves_no_class_to_the_next_of_its_version(project, spec_of, run):
    project.run(spec_of(1, "m"))
    splits = finalized(spec_of(2, "j"))
    with interrupted(splits[0].build.version_dir, lambda _, method, url: method == "rename_folder"):
        publish_dataset(splits)
    assert names_of(through(stages_of(spec_of(2, "a"), run))) == "ma"


def test_ledger_stays_small_and_its_damage_is_an_error(project, spec_of):
    for number, pet in enumerate("abcdefgh", 1):
        project.run(spec_of(number, pet))
    files = sorted((project.data_dir / "shop/.lifecycle/classes/first").iterdir())
    assert len(files) == 17
    files[-1].write_text("{")
    with pytest.raises(CorruptDatasetError, match="which class ids are taken"):
        project.run(spec_of(9, "z"))


class Backfill:
    """Builds whose tasks run in a random order. Some die at a write, and some start within one."""

    def __init__(self, root, specs, chance):
        self.root, self.chance = root, chance
        self.waiting = {n: (stages_of(spec), None) for n, spec in specs.items()}
        self.published, self.running = {}, set()

    def step(self, number):
        (stage, *rest), given = self.waiting[number]
        self.running.add(number)
        try:
            result = stage(given)
        except CheckFailedError:
            del self.waiting[number]
            return
        finally:
            self.running.remove(number)
        if not rest:
            del self.waiting[number]
            self.published[number] = (names_of(result), "".join(row["pet"] for row in head(result)))
        elif len(rest) == 5:
            # What lies between prepare and publish has no part in this.
            self.waiting[number] = ([lambda build: through(rest[:-1], build), rest[-1]], result)
        else:
            self.waiting[number] = (rest, result)

    def step_and_die(self, number):
        writes = iter(range(self.chance.randrange(4), -1, -1))
        place, kind = (
            self.chance.choice(["/classes/", "/claim.json", f"/{number}.0.0"]),
            self.chance.choice(KINDS),
        )
        with interrupted(self.root, lambda _, __, url: place in url and next(writes) == 0, kind):
            self.step(number)

    def overtake(self):
        """Let another build prepare between a reading of the ledger and the write that follows it."""
        fresh = [n for n, (_, given) in self.waiting.items() if given is None and n not in self.running]
        if fresh and self.chance.random() < 0.5:
            self.step(self.chance.choice(fresh))

    def run(self):
        while self.waiting:
            number, draw = self.chance.choice(sorted(self.waiting)), self.chance.random()
            if draw < 0.3:
                self.step_and_die(number)
            elif draw < 0.35 and self.waiting[number][1] is not None:
                del self.waiting[number]
            else:
                self.step(number)


def race(site, spec_of, monkeypatch, seed, count):
    chance, root = random.Random(seed), site.root
    pets = {n: "".join(chance.choices("abcdefghij", k=chance.randint(1, 3))) for n in range(1, count + 1)}
    specs = {
        n: spec_of(n, own, data_dir=root.url, checks=Checks(min_examples=2, stable_schema=True))
        for n, own in pets.items()
    }
    backfill, create = Backfill(root, specs, chance), type(root.store).create_through

    def overtaken(store, url, data):
        if "/classes/" in url:
            backfill.overtake()
        return create(store, url, data)

    monkeypatch.setattr(type(root.store), "create_through", overtaken)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.3)
    backfill.run()

    # A build that was given up may have died after its version appeared.
    visible = [root / f"shop/{n}.0.0" for n in pets if (root / f"shop/{n}.0.0/dataset_info.json").stat()]
    lists = [names_of(folder) for folder in visible]
    longest = max(lists, key=len, default="")
    assert all(longest.startswith(own) for own in lists)
    assert all(rows == pets[n] for n, (_, rows) in backfill.published.items())
    for folder in visible[1:]:
        withdraw(folder.url, reason="Wrong")
    clean(root / "shop", keep=1)
    assert names_of(through(stages_of(spec_of(99, "z", data_dir=root.url)))) == f"{longest}z"


@pytest.mark.parametrize("site", ["disk"], indirect=True)
@pytest.mark.parametrize("seed", range(12))
def test_random_backfill_on_disk_gives_each_class_one_id(site, spec_of, monkeypatch, seed):
    race(site, spec_of, monkeypatch, seed, 7)


def test_random_backfill_in_a_bucket_gives_each_class_one_id(bucket_site, spec_of, monkeypatch):
    race(bucket_site, spec_of, monkeypatch, 3, 5)
