"""A dataset's versions, the highest first."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

from rich.filesize import decimal

from airflow_tfrecord.catalog.lifecycle import history_of
from airflow_tfrecord.errors import DatasetError, MissingInputError
from airflow_tfrecord.ui.charts import chart_of
from airflow_tfrecord.ui.inventory import Inventory
from airflow_tfrecord.ui.library import Dataset
from airflow_tfrecord.ui.paging import page_in

VERSIONS_ON_A_PAGE = 50
_LATEST_CHANGES = 5


def dataset_page(dataset: Dataset, number: int) -> dict[str, Any]:
    """Show one page of versions, with the aliases and the latest changes."""
    inventory = Inventory.of(dataset)
    page = page_in(inventory.slugs, number, VERSIONS_ON_A_PAGE)
    if not page.items and not inventory.problems:
        raise MissingInputError(f"{dataset.title} has no versions here.")
    # Some stores go on listing a folder that has been emptied.
    entries = [e for e in dataset.root.each(inventory.entry, page.items) if e.state != "missing" or e.aliases]
    live = [(e.name, e.info) for e in reversed(entries) if e.info and e.state in ("published", "damaged")]
    aliased = sorted({change.version for change in inventory.state.aliases.values()})
    changes = []
    if not inventory.problems:
        with suppress(DatasetError):
            changes = history_of(dataset.folder, most=_LATEST_CHANGES)[::-1]
    return {
        "dataset": dataset,
        "inventory": inventory,
        "page": page,
        "entries": entries,
        "aliased": dict(zip(aliased, dataset.root.each(inventory.entry, aliased), strict=True)),
        "growth": {
            name: info.num_examples / before.num_examples - 1
            for (_, before), (name, info) in pairwise(live)
            if before.num_examples
        },
        "charts": [
            chart_of("Examples", [(name, info.num_examples) for name, info in live], "{:,}".format),
            chart_of("Size", [(name, info.num_bytes) for name, info in live], decimal),
        ]
        if live[1:]
        else [],
        "changes": changes,
    }
