"""Reading a dataset's columns as those were read that its transform was fitted on."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from airflow_tfrecord.pipeline.declarations import Declarations
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.labels import meanings
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import Leaf, Node, Repeated, leaves
from airflow_tfrecord.spec.shared import SHORT_NAMES
from airflow_tfrecord.transform.fitted import FittedTransform


def features_for(fitted: FittedTransform, empty: Container[str] = ()) -> dict[str, Any]:
    """Declare the columns that another dataset must read as the fitted one did, or has ``empty``."""
    from airflow_tfrecord.schema.connectors import connector_of

    features = {}
    for name, node in fitted._graph.columns_for(fitted._graph.outputs.values()).fields.items():
        leaf = node.item if isinstance(node, Repeated) else node
        kind = leaf.type if isinstance(leaf, Leaf) else None
        if kind == "label":
            features[name] = connector_of(node)
        elif kind in SHORT_NAMES and (name in empty or kind not in ("int64", "bool")):
            features[name] = kind
    return features


def _labels_named_by_numbers(
    fitted: FittedTransform, columns: Iterable[tuple[str, Profile]]
) -> dict[str, Node]:
    """Return the fitted labels whose numbers here are names, which a ClassLabel would take for ids."""
    needed = fitted._graph.columns_for(fitted._graph.outputs.values()).fields
    return {
        name: needed[name]
        for name, column in columns
        if name in needed
        and (column.item or column.single or column).evidence.keys() & {Evidence.INT64, Evidence.FLOAT32}
        and any(
            leaf.numbers_are_names and meanings(leaf.names) != list(range(leaf.num_classes))
            for _, leaf, _ in leaves(needed[name])
        )
    }


def declarations_for(
    fitted: FittedTransform, profiles: Iterable[Profile], features: Mapping[str, Any], own: Container[str]
) -> Declarations:
    """Declare the columns again, now that their ``profiles`` are known. The user's ``own`` features win."""
    columns = [item for profile in profiles for item in (profile.fields or {}).items()]
    filled = {
        name for name, column in columns if (column.item or column).evidence.keys() - {Evidence.NULL_WORD}
    }
    empty = {name for name, _ in columns} - filled
    declarations = Declarations.of(
        {**features, **{n: f for n, f in features_for(fitted, empty).items() if n not in own}}
    )
    declarations.layouts.update(_labels_named_by_numbers(fitted, [c for c in columns if c[0] not in own]))
    return declarations
