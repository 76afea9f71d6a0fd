"""Credentials that are limited to folders."""

import pytest

from airflow_tfrecord import promote, sources, withdraw
from airflow_tfrecord.errors import MissingInputError, StorageError
from tests.support.building import head

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def root(bucket_site, project):
    root, front = bucket_site
    (root / "orders/a.csv").write([b"x\n7\n"])
    (root / "orders/b.parquet").write([project.parquet({"x": [7]}).path.read_bytes()])
    (root / "orders_secret/a.csv").write([b"x\n8\n"])
    front.folders = ["root/orders/", "root/late/", "root/tfds/shop/"]
    return root


@pytest.mark.parametrize(
    ("source", "path"), [(sources.CSV, "orders"), (sources.Parquet, "orders/"), (sources.CSV, "orders/*.csv")]
)
def test_folders_of_the_input_and_of_the_dataset_are_enough(project, root, source, path):
    dataset = project.build(source(f"{root}/{path}"), data_dir=f"{root}/tfds")
    assert head(dataset) == [{"x": 7}]
    withdraw(dataset.path, reason="a trial")
    promote(withdraw(dataset.path, reason="it went well", undo=True), alias="production")


def test_late_input_is_missing_and_forbidden_input_is_refused(project, root, bucket_site):
    for path in ("late", "late/a.csv"):
        project.refusal(sources.CSV(f"{root}/{path}"), MissingInputError)
    for path in ("orders_secret", "orders_secret/a.csv"):
        assert "403" in project.refusal(sources.CSV(f"{root}/{path}"), StorageError)

    bucket_site.front.fault = lambda request: 403 if request.path.endswith("a.csv") else None
    with pytest.raises(StorageError, match="403"):
        (root / "orders/a.csv").stat()
