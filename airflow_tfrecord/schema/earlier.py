"""The types and the classes that a build takes over from earlier versions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from airflow_tfrecord.schema.gaps import layout_with_nan
from airflow_tfrecord.schema.layout import Classes, Group, N, Node, Repeated, leaves, nested, with_leaves


@dataclass(frozen=True)
class KnownClasses:
    """
    The classes of a label that have an id already.

    :param settled: How many of them are published. The rest are only claimed by builds that are under way.
    :param own: Those of this very version, if it was built before. They stay as long as they suffice.
    """

    classes: Classes
    settled: int
    own: Classes | None = None

    def including(self, names: Collection[str]) -> Classes:
        """Return the classes of a version that has these. It takes on no claimed id that it can avoid."""
        wanted = set(names)
        if self.own and self.own.names and wanted <= set(self.own.names):
            return self.own
        every = (*self.classes.names, *sorted(wanted.difference(self.classes.names)))
        count = max([self.settled, *(end for end, name in enumerate(every, 1) if name in wanted)])
        return Classes(count, every[:count])

    def up_to(self, count: int) -> Classes:
        """Do as ``including``, for classes that have numbers and no names."""
        if self.own and not self.own.names and count <= self.own.count:
            return self.own
        return Classes(max(self.settled, count))


@dataclass(frozen=True)
class EarlierSchema:
    """The ``layout`` of the version that a build starts from, and the known ``classes`` of each label."""

    layout: Group = field(default_factory=lambda: Group({}))
    classes: Mapping[str, KnownClasses] = field(default_factory=dict)

    @cached_property
    def fields(self) -> dict[str, Node]:
        """Each column, and each field within one, by its path."""
        return dict(_fields(self.layout, ""))

    @cached_property
    def types(self) -> dict[str, object]:
        return stored_types(self.layout)


def classes_in(layout: Node) -> dict[str, Classes]:
    """Return the classes of each label, by its path."""
    labels = ((path, leaf) for path, leaf, _ in leaves(layout) if leaf.type == "label")
    return {path: Classes(leaf.num_classes, leaf.names) for path, leaf in labels}


def without_classes(node: N) -> N:
    """Return a type whose labels have no classes."""
    return with_leaves(node, lambda _, leaf: replace(leaf, num_classes=0, names=()))


def stored_types(node: Node) -> dict[str, object]:
    """Return all that a reader relies on in each leaf, but for its classes and whether it may be missing."""
    return {
        path: (
            leaf.type,
            leaf.shape,
            leaf.encoding,
            leaf.image_shape,
            leaf.image_dtype,
            leaf.sample_rate,
            lists,
        )
        for path, leaf, lists in leaves(layout_with_nan(node))
    }


def _fields(node: Node, path: str) -> Iterator[tuple[str, Node]]:
    if isinstance(node, Repeated):
        yield from _fields(node.item, path)
    elif isinstance(node, Group):
        for name, child in node.fields.items():
            yield nested(path, name), child
            yield from _fields(child, nested(path, name))
