"""All that was counted of one feature: each class, or the most common values, and each bin."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from airflow_tfrecord.errors import MissingInputError
from airflow_tfrecord.schema.layout import Leaf, leaves
from airflow_tfrecord.statistics import display
from airflow_tfrecord.statistics.model import Feature, Value
from airflow_tfrecord.ui.contents import Contents
from airflow_tfrecord.ui.distributions import approximations, distributions_of
from airflow_tfrecord.ui.inventory import Inventory
from airflow_tfrecord.ui.library import Dataset
from airflow_tfrecord.ui.paging import page_in

_VALUES_ON_A_PAGE = 100


class Row(NamedTuple):
    """A value, or a class with its id. It ``occurs`` so often, if that was counted."""

    text: str
    class_id: int | None
    occurs: int | None


def values_page(
    dataset: Dataset, slug: str, split: str, name: str, query: str, number: int
) -> dict[str, Any]:
    """Show one page of the values that hold some text, the most common first."""
    contents = Contents.of(Inventory.of(dataset), slug)
    statistics = contents.statistics.get(split)
    if statistics is None or (feature := statistics.features.get(name)) is None:
        raise MissingInputError(f'{dataset.title} {slug} has no statistics of "{name}" in "{split}".')
    found = leaves(contents.layout) if contents.layout else []
    leaf = next((leaf for path, leaf, _ in found if path == name), Leaf(feature.type))
    wanted = query.strip().casefold()
    rows = (
        row for row in _rows(feature, leaf) if wanted in row.text.casefold() or wanted == str(row.class_id)
    )
    return {
        "dataset": dataset,
        "entry": contents.entry,
        "split": split,
        "name": name,
        "type": contents.types(split).get(name, feature.type),
        "feature": feature,
        "query": query,
        "page": page_in(rows, number, _VALUES_ON_A_PAGE),
        "histograms": [each.chart() for each in distributions_of([feature]) if each.ticks],
        "approximations": approximations(feature, contents.dropped(split)),
    }


def _rows(feature: Feature, leaf: Leaf) -> Iterator[Row]:
    """Yield the values that were counted, and then the classes that were not."""
    counts, is_label = feature.counts, feature.type == "label" and not feature.is_private
    ids: dict[Value, int] = {name: index for index, name in enumerate(leaf.names)} if is_label else {}
    for value, count in counts.items():
        yield Row(display.category(value, feature), ids.get(value), count)
    classes: Iterable[Value] = (leaf.names or range(leaf.num_classes)) if is_label else ()
    for value in classes:
        if value not in counts:
            yield Row(str(value), ids.get(value), 0 if feature.lists_every_value else None)
