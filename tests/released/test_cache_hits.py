"""A release's cache is not only harmless but used."""

import logging

from airflow_tfrecord import build
from tests.released.store import scaled, spec_in
from tests.released.test_formats import stored  # noqa: F401


def test_every_unit_and_accumulator_is_found_in_the_stored_cache(stored, caplog):  # noqa: F811
    caplog.set_level(logging.INFO, "airflow_tfrecord")
    places = {"cache_dir": stored / "cache", "data_dir": stored / "warm"}
    before = set((stored / "cache").rglob(".entries/*"))
    build(spec_in(stored, "plain", **places))
    build(spec_in(stored, "scaled", transform=scaled, **places))
    assert caplog.messages.count("Encoding train: kept 1 of 1 units") == 2
    assert "2 cache hits and 0 misses" in caplog.text
    assert set((stored / "cache").rglob(".entries/*")) == before
