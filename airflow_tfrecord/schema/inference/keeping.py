"""Keeping a column's earlier type where today's values alone would give it another."""

from collections.abc import Container

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.schema.earlier import stored_types
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import FLOATS, Classes, Group, Leaf, Node, Repeated, leaves, with_leaves

_BOOLEANS = {Evidence.BOOL, Evidence.CELL_BOOL}
_QUOTED = {Evidence.QUOTED_INT, Evidence.QUOTED_FLOAT, Evidence.QUOTED_TEXT}
_NO_NUMBERS = {
    *_BOOLEANS,
    Evidence.TEXT,
    Evidence.CELL_TEXT,
    Evidence.QUOTED_TEXT,
    Evidence.TIMESTAMP,
    Evidence.TIME,
    Evidence.DURATION,
}
PAST_FLOAT32 = {Evidence.PAST_FLOAT32, Evidence.BELOW_FLOAT32}


class KeptType(msgspec.Struct, frozen=True):
    """
    A column or a field whose rows have yet to show that they fit the type that it keeps.

    :param wanted: What it would be without an earlier version, if any one type fits it.
    :param signs: Its evidence of values that could be converted, but would then mean something else.
    :param values: For a label, the values that cannot be among its classes.
    """

    kept: Node
    wanted: Node | None
    signs: set[Evidence] = set()
    values: set[str] = set()


def has_values(profile: Profile) -> bool:
    """Tell whether there is any scalar in a column, other than a word for a missing one."""
    parts = [profile.item, profile.single, *(profile.fields or {}).values()]
    has_own = bool(profile.proven - {"lists", "structs", Evidence.NULL_WORD})
    return has_own or any(has_values(part) for part in parts if part)


def may_keep(earlier: Node, declared: str | Classes | None) -> bool:
    """A declaration comes first. A label or an image can be kept only where the column was read as one."""
    kinds = {leaf.type for _, leaf, _ in leaves(earlier)}
    if isinstance(earlier, Group) and earlier.tensor:
        return False
    if declared is not None:
        # It names the type of the values, and not the lists around them.
        return kinds == {"label" if isinstance(declared, Classes) else declared}
    is_plain = all(
        not leaf.sample_rate and leaf.type not in ("label", "image") for _, leaf, _ in leaves(earlier)
    )
    return is_plain or any(name for name, _, _ in leaves(earlier))


def are_structs_alike(earlier: Node, profile: Profile) -> bool:
    """Tell whether both are structs, within as many lists. Their fields then each keep their own types."""
    profile = profile.without_blanks()
    if isinstance(earlier, Repeated):
        return (
            earlier.length is None
            and profile.item is not None
            and are_structs_alike(earlier.item, profile.item)
        )
    return isinstance(earlier, Group) and profile.fields is not None


def types_of(node: Node) -> object:
    """The shape and the depth of images are settled later, when their sizes are known."""
    return stored_types(with_leaves(node, lambda _, leaf: Leaf("image") if leaf.type == "image" else leaf))


def as_optional_as(earlier: Node, node: Node) -> Node:
    """Keep a feature optional on a day without gaps, so that its readers see no change."""
    if (
        isinstance(earlier, Leaf)
        and isinstance(node, Leaf)
        and earlier.optional
        and earlier.type == node.type
    ):
        return replace(node, optional=True, gaps_as=earlier.gaps_as)
    return node


def kept_type(earlier: Node, wanted: Node | None, profile: Profile, *, has_gaps: bool) -> KeptType:
    """Fit an earlier type to today's gaps, as far as that leaves what is stored the same."""
    single = {path for path, leaf, lists in leaves(earlier) if not lists and not leaf.shape}
    kept = with_leaves(earlier, lambda path, leaf: _with_gaps(leaf) if has_gaps and path in single else leaf)
    seen = {sign for part in profile.at("") for sign in part.proven}
    # JSON shows whether its strings are numbers in quotes, or codes such as "007".
    seen -= {Evidence.TEXT} if seen & _QUOTED else set()
    # Booleans that once had a gap are stored as floats.
    is_bool = isinstance(wanted, Leaf) and wanted.type == "bool"
    seen -= _BOOLEANS if is_bool and isinstance(kept, Leaf) and kept.type in FLOATS else set()
    return KeptType(kept, wanted, {sign for _, leaf, _ in leaves(kept) for sign in _lost_in(leaf, seen)})


def keep_images(layout: Group, earlier: Group) -> tuple[Group, dict[str, KeptType]]:
    """Give each ``"image"`` its earlier shape and depth. Also return those that may not fit these."""
    before, unsure = {path: leaf for path, leaf, _ in leaves(earlier) if leaf.open_kind == "image"}, {}

    def image(path: str, leaf: Leaf) -> Leaf:
        if not leaf.as_viewed or (was := before.get(path)) is None:
            return leaf
        # Only in colour does a picture look as a viewer shows it.
        is_colour = was.image_shape[-1] == 3
        # A transform's file spells out a shape that is only equal to the default one.
        shape = leaf.image_shape if leaf.image_shape == was.image_shape else was.image_shape
        kept = replace(leaf, image_shape=shape, image_dtype=was.image_dtype, as_viewed=is_colour)
        sizes = zip(was.image_shape[:2], leaf.image_shape, strict=False)
        if (was.image_dtype, leaf.image_dtype) == ("uint8", "uint16"):
            unsure[path] = KeptType(kept, leaf, {Evidence.DEEP_IMAGE})
        elif any(old not in (None, new) for old, new in sizes):
            unsure[path] = KeptType(kept, leaf)
        return kept

    return with_leaves(layout, image), unsure


def _with_gaps(leaf: Leaf) -> Leaf:
    if leaf.is_integer or leaf.type in ("bool", "label", "image"):
        return leaf
    if leaf.type in FLOATS:
        is_usual = (leaf.type, leaf.encoding) in (("float32", "none"), ("float64", "bytes"))
        return replace(leaf, optional=True, gaps_as=leaf.type) if is_usual else leaf
    return replace(leaf, optional=leaf.encoding == "none")


def _lost_in(leaf: Leaf, seen: Container[str]) -> set[Evidence]:
    if not leaf.is_integer and leaf.type not in FLOATS:
        return set()
    is_float32 = leaf.gaps_as == "float32" or (leaf.type in FLOATS and leaf.encoding == "none")
    return {sign for sign in _NO_NUMBERS | (PAST_FLOAT32 if is_float32 else set()) if sign in seen}
