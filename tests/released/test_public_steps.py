"""The steps and split rules are public too. public_steps.txt lists them, and no line is ever taken out."""

from pathlib import Path

from airflow_tfrecord import splitting, steps
from tests.released.test_public import arguments


def offered():
    for module in (splitting, steps):
        for name in module.__all__:
            full = f"{module.__name__.rpartition('.')[2]}.{name}"
            yield full
            yield from arguments(full, getattr(module, name).__init__)


def test_steps_and_rules_are_the_listed_ones():
    assert sorted(offered()) == Path(__file__).with_name("public_steps.txt").read_text().splitlines()
