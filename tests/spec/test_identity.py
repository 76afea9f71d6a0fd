from dataclasses import dataclass, field
from datetime import date
from functools import partial

import numpy as np
import tensorflow_datasets as tfds

from airflow_tfrecord import sources
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.storage.checked import content_hash


def identity(value, **options):
    return content_hash(encoded(value, **options))


def settings_with(**fields):
    namespace = {
        "__annotations__": dict.fromkeys(fields, object),
        "__repr__": lambda self: "the same",
        **fields,
    }
    return dataclass(repr=False)(type("Settings", (), namespace))


def test_new_field_changes_no_identity_until_it_is_set():
    old, new = settings_with(a=1), settings_with(a=1, b="x")
    assert identity(old(a=2)) == identity(new(a=2)) != identity(new(a=2, b="y"))


def test_values_that_print_alike_are_told_apart():
    long, other = np.zeros(5000), np.zeros(5000)
    other[2500] = 1
    values = [1, 1.0, True, "1", b"1", [1], {1: 1}, date(2026, 1, 1), date(2026, 1, 2), long, other, 2**80]
    values += [
        partial(int, base=2),
        partial(int, base=3),
        *(tfds.features.Scalar(t) for t in (np.int32, np.int64)),
    ]
    assert len({identity(settings_with(a=None)(a=value)) for value in values}) == len(values)


def test_order_of_a_dict_and_the_address_of_a_function_do_not_count():
    first, second = (sources.CSV("a", map_batches=lambda batch: batch) for _ in range(2))
    assert identity({"a": first, "b": 1}) == identity({"b": 1, "a": second})


def test_secret_counts_only_where_it_is_asked_for():
    kind = settings_with(token=field(default="", repr=False))
    assert identity(kind("a")) == identity(kind("b"))
    assert identity(kind("a"), secrets=True) != identity(kind("b"), secrets=True)
