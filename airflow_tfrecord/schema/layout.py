"""How a feature is stored in an Example. This is all that a worker knows of the schema."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

import msgspec

FLOATS = ("float16", "float32", "float64")
# TFDS has one type for text and bytes, and none for times, so only a feature's description tells those.
BYTES = "Bytes."
TIME_UNITS = {
    "timestamp": "Microseconds since 1970-01-01 00:00 UTC.",
    "time": "Microseconds since midnight.",
    "duration": "Microseconds.",
}


class Leaf(msgspec.Struct, frozen=True, tag_field="node", omit_defaults=True):
    """
    A scalar or a tensor.

    ``type`` is a NumPy number type, ``bool``, ``text``, ``bytes``, ``label``, ``image``, or one of
    ``TIME_UNITS``. ``decimal`` and ``day_first`` settle the text that could be read in two ways, and
    ``has_currency`` lets a number have a currency sign. A version stores an optional number as the float type
    ``gaps_as``, if it has one, with NaN for a missing value.

    An image's ``connector`` is ``LabeledImage``, ``Image``, or another that holds it, such as ``Video``. With
    ``exact_channels``, it is stored with the channels of its ``image_shape`` instead of being read with them.
    With ``as_viewed``, it is stored as a viewer shows it, and otherwise as TFDS would store it.
    """

    type: str
    shape: tuple[int | None, ...] = ()
    encoding: Literal["none", "bytes", "zlib"] = "none"
    optional: bool = False
    fill: str | None = None
    decimal: str = "."
    day_first: bool = False
    num_classes: int = 0
    names: tuple[str, ...] = ()
    numbers_are_names: bool = False
    image_shape: tuple[int | None, ...] = (None, None, 3)
    decode_image: bool = False
    image_dtype: str = "uint8"
    connector: str = "Image"
    exact_channels: bool = False
    gaps_as: str = ""
    has_currency: bool = False
    as_viewed: bool = False
    sample_rate: int = 0

    @property
    def is_mask(self) -> bool:
        return self.connector == "LabeledImage"

    @property
    def open_kind(self) -> str | None:
        """Its short name, if that is one which leaves its classes, shape or rate to the data."""
        if self.type == "image":
            return "image" if self.connector == "Image" and self.image_dtype != "float32" else None
        return "audio" if self.sample_rate else "label" if self.type == "label" else None

    @property
    def is_integer(self) -> bool:
        return self.type.startswith(("int", "uint"))


class Repeated(msgspec.Struct, frozen=True, tag_field="node", omit_defaults=True):
    """A list, which TFDS calls a Sequence."""

    item: Node
    length: int | None = None


class Group(msgspec.Struct, frozen=True, tag_field="node", omit_defaults=True):
    """Named features, which TFDS calls a FeaturesDict. Or the shape and the bytes of a ``tensor``."""

    fields: dict[str, Node]
    tensor: Leaf | None = None


class Classes(msgspec.Struct, frozen=True, omit_defaults=True):
    """The classes of a label, whether alone or in lists. Numbers are their ids, unless they ``are_names``."""

    count: int
    names: tuple[str, ...] = ()
    are_names: bool = False

    def extends(self, other: Classes) -> bool:
        """Tell whether it has all of the other's classes, under the same ids."""
        has_names = self.names[: other.count] == other.names and bool(self.names) == bool(other.names)
        return has_names and self.count >= other.count


Node = Leaf | Repeated | Group
# What a column or a field is declared as. A short name applies to each value within it.
Declared = Node | Classes | str
N = TypeVar("N", bound=Node)
Lengths = tuple[int | None, ...]


def leaves(node: Node, path: str = "", lists: Lengths = ()) -> list[tuple[str, Leaf, Lengths]]:
    """List each leaf with its name in the Example and the fixed lengths, if any, of the lists around it."""
    if isinstance(node, Leaf):
        return [(path, node, lists)]
    if isinstance(node, Repeated):
        return leaves(node.item, path, (*lists, node.length))
    return [leaf for name, child in node.fields.items() for leaf in leaves(child, nested(path, name), lists)]


def with_leaves(node: N, change: Callable[[str, Leaf], Leaf], path: str = "") -> N:
    """Replace each leaf by what a function makes of its name and itself."""
    changed: Any
    if isinstance(node, Leaf):
        changed = change(path, node)
    elif isinstance(node, Repeated):
        changed = Repeated(with_leaves(node.item, change, path), node.length)
    else:
        changed = Group({name: with_leaves(n, change, nested(path, name)) for name, n in node.fields.items()})
    return changed


def nested(path: str, name: str) -> str:
    """Name a field of a group, as TFDS does."""
    return f"{path}/{name}" if path else name


def is_within(path: str, columns: Iterable[str]) -> bool:
    """Tell whether a path names one of some columns or fields, or a field within one."""
    return any(f"{path}/".startswith(f"{column}/") for column in columns)


def describe(node: Node) -> str:
    """Name a feature's type for a reader."""
    if isinstance(node, Group):
        return "{" + ", ".join(f"{name}: {describe(child)}" for name, child in node.fields.items()) + "}"
    if isinstance(node, Repeated):
        return f"list of {describe(node.item)}"
    if node.type == "label":
        return f"label of {node.num_classes} class{'es' * (node.num_classes != 1)}"
    shape = node.image_shape if node.type == "image" else node.shape
    sizes = ", ".join("?" if size is None else str(size) for size in shape)
    depth = f" of {node.image_dtype}" * (node.image_dtype != "uint8")
    rate = f" at {node.sample_rate:,} Hz" * bool(node.sample_rate)
    return f"{'optional ' * node.optional}{node.type}{f'[{sizes}]' if shape else ''}{depth}{rate}"
