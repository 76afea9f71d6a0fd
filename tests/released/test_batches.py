"""A function may depend on its batch, so a version built with one stays the same only if the batches do."""

import numpy as np
import pyarrow as pa
import pytest

from airflow_tfrecord import steps
from tests.support.building import head


@pytest.mark.parametrize(
    ("columns", "first"),
    [
        ({f"c{n}": np.zeros(4000, np.int64) for n in range(401)}, 2614),
        ({"x": pa.FixedSizeListArray.from_arrays(np.zeros(4000 * 384, np.float32), 384)}, 2730),
    ],
    ids=["wide", "embeddings"],
)
def test_map_gets_a_small_parquet_file_in_batches_of_8_mb(project, columns, first):
    lengths = steps.Map(lambda batch: pa.table({"length": [len(batch)] * len(batch)}))
    rows = head(project.ordered(project.parquet(columns, steps=[lengths])))
    assert rows[0] == {"length": first}
