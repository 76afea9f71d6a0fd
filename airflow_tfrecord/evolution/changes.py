"""Saying how a version's schema differs from that of the version beside it."""

from collections.abc import Iterator, Mapping

from airflow_tfrecord.schema.gaps import some_of
from airflow_tfrecord.schema.layout import Node
from airflow_tfrecord.statistics.compare import schema_changes


def schema_notes(before: Node, after: Node, other: str) -> Iterator[str]:
    """Give a note for each kind of change. ``other`` names the version that is compared with."""
    changes = schema_changes(before, after)
    if added := [change.feature for change in changes if not change.before]:
        yield f"New features, which {other} lacks: {some_of(added)}."
    if lost := [change.feature for change in changes if not change.after]:
        yield f"Lost features, which {other} has: {some_of(lost)}."
    for change in changes:
        if change.before and change.after and change.breaks and not change.is_renumbered:
            yield f'"{change.feature}" is {change.after}, where {other} has {change.before}.'
    yield from class_notes(before, after, other)


def class_notes(before: Node, after: Node, other: str) -> Iterator[str]:
    """Give only the notes on classes."""
    for change in schema_changes(before, after):
        if change.is_renumbered:
            yield f'The ids in "{change.feature}" do not stand for the same classes as in {other}.'
        elif change.added_classes:
            yield f'New classes in "{change.feature}", which {other} lacks: {change.added_classes}.'
        elif change.after.endswith((", with names", ", without names")):
            yield f'The classes of "{change.feature}" have names in only one of this version and {other}.'


def vocabulary_notes(
    before: Mapping[str, list[bytes]], after: Mapping[str, list[bytes]], other: str
) -> Iterator[str]:
    """Say if an id of a transform's vocabularies stands for another token than in the ``other`` version."""
    moved = sum(
        old != new
        for name in before.keys() & after.keys()
        for old, new in zip(before[name], after[name], strict=False)
    )
    if moved:
        yield (
            f"The transform was fitted anew, and {moved:,} of the ids in its vocabularies stand for other "
            f'tokens than in {other}. To keep them, set transform_from="previous".'
        )
