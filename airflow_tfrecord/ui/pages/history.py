"""Who has promoted, held and withdrawn a dataset's versions."""

from typing import Any

from airflow_tfrecord.catalog.lifecycle import history_folder, history_of
from airflow_tfrecord.errors import DatasetError, MissingInputError
from airflow_tfrecord.ui.inventory import Inventory
from airflow_tfrecord.ui.library import Dataset
from airflow_tfrecord.ui.paging import Page

_CHANGES_ON_A_PAGE = 50


def history_page(dataset: Dataset, number: int) -> dict[str, Any]:
    """Show one page of changes, the latest first."""
    dataset.all_inside(history_folder(dataset.folder))
    try:
        changes = history_of(dataset.folder, skip=number * _CHANGES_ON_A_PAGE, most=_CHANGES_ON_A_PAGE + 1)[
            ::-1
        ]
    except DatasetError as error:
        return {"dataset": dataset, "page": Page([], number, True), "problems": [str(error)]}
    if not changes and not number and not (found := Inventory.of(dataset)).slugs and not found.problems:
        raise MissingInputError(f"{dataset.title} has no versions here.")
    page = Page(changes[:_CHANGES_ON_A_PAGE], number, len(changes) > _CHANGES_ON_A_PAGE)
    return {"dataset": dataset, "page": page, "problems": []}
