"""How numbers are written."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord.statistics.display import number, numbers


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (2013, "2013"),
        (2013.0, "2013"),
        (2**63 + 1, "9223372036854775809"),
        (float(np.float32(0.1)), "0.1"),
        (float(np.float32(1234.56)), "1234.56"),
        (12345678.9, "12345679"),
        (1e-9, "1e-09"),
        (1e300, "1e+300"),
    ],
)
def test_value_has_no_separators_and_no_noise(value, text):
    assert number(value) == text


def test_close_values_get_just_the_digits_that_part_them():
    assert numbers([float(np.float32(40.7)), float(np.float32(40.700005))]) == ["40.7", "40.700005"]
    assert numbers([0, 30_000_000], "timestamp") == ["1970-01-01", "1970-01-01 00:00:30"]


@given(st.sets(st.floats(allow_nan=False, allow_infinity=False, width=32), max_size=5))
def test_different_values_never_look_alike(values):
    assert len(set(numbers(list(values), briefly=True))) == len(values)


def test_half_floats_and_the_first_day_of_all_are_written_as_they_were_meant():
    assert number(float(np.float16(0.1)), "float16") == "0.1"
    assert number(-62_135_596_800_000_000, "timestamp") == "0001-01-01"
