"""A version that fails its checks can be looked at, and is never read by mistake."""

import shlex
from datetime import timedelta

import pytest
import tensorflow_datasets as tfds
from click.testing import CliRunner

from airflow_tfrecord import Checks, promote
from airflow_tfrecord.cli import main
from airflow_tfrecord.commit.cleaning import Cleaning
from airflow_tfrecord.errors import CheckFailedError, InvalidSpecError
from airflow_tfrecord.staging.rejection import rejection_in
from airflow_tfrecord.storage.location import Location
from tests.support.building import leftovers
from tests.support.lifecycle import Shop

pytestmark = pytest.mark.engine("in_process")


def reject(shop, value):
    with pytest.raises(CheckFailedError) as raised:
        shop.build("2.0.0", value, checks=Checks(max_drift=0))
    lines = str(raised.value).partition("To look at it:\n")[2].splitlines()
    return {words[1]: words[1:] for words in map(shlex.split, lines)}


def test_commands_in_the_error_show_the_last_rejected_version(project, site):
    shop = Shop(project, site.root / "my data")
    [first] = shop.published(1)
    reject(shop, "earlier")
    done = {name: CliRunner().invoke(main, words) for name, words in reject(shop, "wrong").items()}
    assert {name: each.exit_code for name, each in done.items()} == {"inspect": 0, "head": 0, "diff": 1}
    assert "2.0.0" in done["inspect"].stdout
    assert done["head"].stdout.strip() == '{"x": "wrong"}'
    assert shop.latest() == first.url


def test_rejected_version_reaches_no_reader_and_goes_when_it_is_published_or_abandoned(project):
    shop = Shop(project, Location(str(project.data_dir)))
    shop.published(1)
    folder = reject(shop, "wrong")["head"][1]
    assert str(tfds.builder("shop", data_dir=project.data_dir).version) == "1.0.0"
    with pytest.raises(InvalidSpecError):
        promote(folder, alias="production")
    assert Cleaning(None, timedelta(days=1), False).run(shop.folder, None).staging == []
    assert Cleaning(None, timedelta(), False).run(shop.folder, None).staging == [folder]

    reject(shop, "wrong")
    shop.build("2.0.0")
    assert leftovers(project.data_dir) == []


def test_what_failed_is_kept_even_if_no_shard_was_written(project):
    shop = Shop(project, Location(str(project.data_dir)))
    shop.published(1)
    reject(shop, "wrong")
    folder = shop.folder / ".staging/2.0.0.rejected"
    assert rejection_in(folder).failures == [
        'max_drift of "x" in "train": expected at most 0, found 1 against 1.0.0.'
    ]
    source = project.csv("x\n1\n")
    splits, checks = {"train": source, "test": project.csv("x\n1\n", "b.csv")}, Checks(disjoint_splits=["x"])
    project.refusal(error=CheckFailedError, version="2.0.0", splits=splits, checks=checks)
    assert [line.partition(":")[0] for line in rejection_in(folder).failures] == ["disjoint_splits"]
    assert list(folder.files()) == ["failures.json"]
