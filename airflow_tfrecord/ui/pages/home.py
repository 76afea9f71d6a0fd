"""The datasets of all data dirs, each with its latest version."""

from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.catalog.version import read_info
from airflow_tfrecord.errors import DatasetError
from airflow_tfrecord.provider.page_urls import shown_data_dirs
from airflow_tfrecord.ui.finding import Found, Search
from airflow_tfrecord.ui.inventory import MOST_TRIED, Entry, Inventory, rank
from airflow_tfrecord.ui.library import Dataset
from airflow_tfrecord.ui.paging import page_in

DATASETS_ON_A_PAGE = 25

Column = Literal["name", "versions", "examples", "size", "published"]


class Row(NamedTuple):
    """A dataset. ``rejected`` names a build that came after the ``latest``, and failed its checks."""

    dataset: Dataset
    versions: int = 0
    latest: Entry | None = None
    rejected: str | None = None
    problem: str = ""


def home_page(query: str, column: Column, reverse: bool, number: int) -> dict[str, Any]:
    """Show one page of the datasets that match: by name, or else the largest or the latest first."""
    roots = shown_data_dirs()
    if not roots:
        return {"roots": []}
    search, each = Search(roots, query), min(roots, key=lambda root: root.is_local).each
    results = search.results()
    if column != "name" or reverse:
        found = list(results)
        if column != "name":
            figures = each(partial(_figure, column), found)
            found = [found[at] for at in sorted(range(len(found)), key=lambda at: -figures[at])]
        results = reversed(found) if reverse else iter(found)
    page = page_in(results, number, DATASETS_ON_A_PAGE)
    return {
        "roots": roots,
        "query": query,
        "column": column,
        "reverse": reverse,
        "page": page,
        "rows": each(_row, page.items),
        "notices": search.notices,
    }


def _figure(column: Column, found: Found) -> float:
    """Return what a dataset is sorted by, for one request."""
    if column == "versions":
        return len(found.versions)
    for name in found.versions[:MOST_TRIED]:
        with suppress(DatasetError):
            file = found.dataset.inside(found.dataset.folder / name / DATASET_INFO)
            if column != "published":
                info = read_info(file.parent)
                return info.num_examples if column == "examples" else info.num_bytes
            if stat := file.stat():
                return stat.modified
    return 0


def _row(found: Found) -> Row:
    if found.problem:
        return Row(found.dataset, problem=found.problem)
    # The history may be long, and matters here only where all that is left is withdrawn.
    inventory = Inventory.of(found.dataset, found.versions, with_state=not found.versions)
    latest = inventory.latest()
    newer = [slug for slug in inventory.rejected if latest and rank(slug) > rank(latest.slug)]
    return Row(found.dataset, len(inventory.versions), latest, max(newer, key=rank, default=None))
