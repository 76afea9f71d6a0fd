"""Columns that are read a band at a time come in the very batches that Arrow would give."""

import errno
import io
import uuid
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from airflow_tfrecord.errors import StorageUnavailableError
from airflow_tfrecord.sources.parquet import bands, batches, reading
from tests.support.building import files_of

pytestmark = pytest.mark.engine("in_process")

ROWS = 50
COLUMNS = {
    "id": range(ROWS),
    "word": [f"w{n // 7}" for n in range(ROWS)],
    "gaps": [n / 2 if n % 3 else None for n in range(ROWS)],
    "nothing": pa.nulls(ROWS),
    "a.b": [[n] * (n % 3) for n in range(ROWS)],
    "struct": [{"x": n, "y": str(n)} for n in range(ROWS)],
    "when": [datetime(2000 + n, 1, 1, tzinfo=UTC) for n in range(ROWS)],
    "uuid": pa.array([uuid.UUID(int=n).bytes for n in range(ROWS)], pa.uuid()),
    "kind": pa.array([f"k{n // 9}" for n in range(ROWS)]).dictionary_encode(),
    "kinds": pa.array(
        [[f"k{n // 4}"] for n in range(ROWS)], pa.list_(pa.dictionary(pa.int32(), pa.string()))
    ),
}


def in_bands(patch, columns):
    patch.setattr(bands, "_MOST_HELD_BYTES", 0)
    patch.setattr(bands, "_BAND_COLUMNS", columns)


@settings(max_examples=80)
@given(
    names=st.lists(st.sampled_from(list(COLUMNS)), min_size=4, unique=True),
    edges=st.lists(st.integers(0, ROWS), min_size=2, max_size=2, unique=True).map(sorted),
    group_rows=st.integers(6, ROWS),
    batch_rows=st.integers(1, 20),
    band_columns=st.integers(1, 2),
    has_large_column=st.booleans(),
)
def test_batches_are_the_same(project, names, edges, group_rows, batch_rows, band_columns, has_large_column):
    source = project.parquet(COLUMNS, row_group_size=group_rows)
    unit = replace(source.listing().units[0], start=edges[0], stop=edges[1])

    def read():
        with reading.open_parquet(unit) as file:
            return [(rows.numbers.tolist(), rows.batch) for rows in reading.read_rows(file, unit, names)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BATCH_ROWS", batch_rows)
        patch.setattr(reading, "TINY_ROWS", 0)
        patch.setattr(batches, "_may_be_large", lambda column, _: has_large_column and column.path == "gaps")
        expected = read()
        in_bands(patch, band_columns)
        assert read() == expected
    assert sum(len(batch) for _, batch in expected) == edges[1] - edges[0]


@pytest.fixture
def source(project, monkeypatch):
    monkeypatch.setattr(reading, "TINY_ROWS", 0)
    return project.parquet(COLUMNS, row_group_size=20, key="id")


def test_version_is_the_same(project, source, monkeypatch):
    whole = project.build(source, version="1.0.0", data_dir=project.folder)
    in_bands(monkeypatch, 3)
    assert files_of(project.build(source, version="1.0.0")) == files_of(whole)


def test_full_temporary_folder_is_not_blamed_on_the_input(project, source, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    in_bands(monkeypatch, 3)
    monkeypatch.setattr(bands.tempfile, "TemporaryFile", lambda **_: Full())
    assert "set TMPDIR" in project.refusal(source, StorageUnavailableError)
