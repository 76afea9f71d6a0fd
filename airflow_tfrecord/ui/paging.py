"""One page of a long list."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    """Some items, and the ``number`` of their page, from 0."""

    items: list[T]
    number: int
    has_more: bool


def page_in(items: Iterable[T], number: int, size: int) -> Page[T]:
    """Take one page, and no more of the items than that needs."""
    found = list(islice(items, number * size, (number + 1) * size + 1))
    return Page(found[:size], number, len(found) > size)
