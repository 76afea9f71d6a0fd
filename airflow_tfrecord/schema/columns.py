"""What a column means beyond its Arrow type. Importing this imports nothing heavy."""

from typing import Any

import msgspec

from airflow_tfrecord.schema.layout import Classes

# The role of boxes or masks that a step has made something else of, so that nothing says where they are.
LOST = "lost"


class ColumnInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    What is known of a column, or of a field within one. Each step's ``bind`` passes it on.

    :param feature: What the input itself declares it as: a connector, ``Classes`` or a short name.
    :param is_encoded: Whether its values are in their stored form already.
    :param role: ``image``, ``mask``, ``box``, ``other box`` for one in another format, or ``LOST``.
    :param size: The height and the width of its images, if it ``is_resized`` so that all have one.
    :param classes: Those that its ids stand for.
    :param is_recoded: Whether a function may have put ids of its own in their place.
    :param is_tokens: Whether it holds the ids that a tokenizer gave, which the summary counts.
    """

    feature: Any = None
    is_encoded: bool = False
    role: str | None = None
    is_resized: bool = False
    size: tuple[int, int] | None = None
    classes: Classes | None = None
    is_recoded: bool = False
    is_tokens: bool = False

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes.names if self.classes else ()


# By the name of each column, or the path of a field. One of which nothing is known has no entry.
Columns = dict[str, ColumnInfo]
