"""What has changed between two versions."""

from typing import Any, NamedTuple

from airflow_tfrecord.errors import MissingInputError
from airflow_tfrecord.schema.privacy import hiding
from airflow_tfrecord.statistics.compare import drift, is_comparable, schema_changes
from airflow_tfrecord.statistics.model import Feature, SplitStatistics
from airflow_tfrecord.ui.charts import Chart
from airflow_tfrecord.ui.contents import FEATURES_ON_A_PAGE, Contents
from airflow_tfrecord.ui.distributions import approximations, distributions_of
from airflow_tfrecord.ui.inventory import Inventory
from airflow_tfrecord.ui.library import Dataset
from airflow_tfrecord.ui.paging import page_in


class Card(NamedTuple):
    """A feature in both versions."""

    name: str
    verdict: str
    features: list[Feature]
    missing: list[float]
    charts: list[Chart]
    approximations: list[str]


def compare_page(
    dataset: Dataset, before: str | None, after: str, split: str | None, number: int
) -> dict[str, Any]:
    """Compare a version with another, by default with the one before it."""
    inventory = Inventory.of(dataset)
    new = Contents.of(inventory, after)
    if before is None:
        if (previous := inventory.latest(below=new.entry.name)) is None:
            raise MissingInputError(f"{dataset.title} has no version before {new.entry.name}.")
        before = previous.slug
    old = Contents.of(inventory, before)
    old.statistics = {name: each.hiding(new.private) for name, each in old.statistics.items()}
    splits = list(new.examples | old.examples) if old.version and new.version else []
    ranked = {
        name: _by_drift(old.statistics[name], new.statistics[name])
        for name in splits
        if name in old.statistics and name in new.statistics
    }
    chosen = split if split in ranked else "train" if "train" in ranked else next(iter(ranked), "")
    page = page_in(ranked.get(chosen, []), number, FEATURES_ON_A_PAGE)
    with hiding([*old.private, *new.private]):
        schema = schema_changes(old.layout, new.layout) if old.layout and new.layout else None
    return {
        "dataset": dataset,
        "inventory": inventory,
        "old": old.entry,
        "new": new.entry,
        "schema": schema,
        "counts": [(name, old.examples.get(name), new.examples.get(name)) for name in splits],
        "largest": {
            name: max(features, key=lambda each: each[1]) for name, features in ranked.items() if features
        },
        "missing": {name: _most_missing(old.statistics[name], new.statistics[name]) for name in ranked},
        "split": chosen,
        "page": page,
        "cards": [_card([old, new], chosen, *item) for item in page.items],
    }


def _by_drift(old: SplitStatistics, new: SplitStatistics) -> list[tuple[str, float]]:
    """Rank the features that both have, by their drift and the change in their share of missing values."""
    drifts = [
        (name, drift(old.features[name], f)) for name, f in new.features.items() if name in old.features
    ]
    return sorted(drifts, key=lambda d: -d[1] - abs(new.missing_share(d[0]) - old.missing_share(d[0])))


def _most_missing(old: SplitStatistics, new: SplitStatistics) -> tuple[str, float, float] | None:
    """Find the feature whose share of missing values has moved most, as drift does not count those."""
    shares = [(n, old.missing_share(n), new.missing_share(n)) for n in new.features if n in old.features]
    moved = [each for each in shares if each[1] != each[2]]
    return max(moved, key=lambda each: abs(each[2] - each[1]), default=None)


def _card(versions: list[Contents], split: str, name: str, distance: float) -> Card:
    statistics = [contents.statistics[split] for contents in versions]
    features = [each.features[name] for each in statistics]
    verdict = f"drift {distance:.3f}" if is_comparable(*features) else "not comparable"
    return Card(
        name,
        verdict if features[0] != features[1] else "unchanged",
        features,
        [each.missing_share(name) for each in statistics],
        [each.chart() for each in distributions_of(features)],
        [
            f"{contents.entry.name}: {line}"
            for contents, feature in zip(versions, features, strict=True)
            for line in approximations(feature, contents.dropped(split))
        ],
    )
