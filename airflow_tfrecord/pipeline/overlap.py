"""What the listings alone show of a leak: a file in two splits, or the files of two splits in one."""

import os
from collections.abc import Container, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.sources.base import Source
from airflow_tfrecord.sources.files import FileSource
from airflow_tfrecord.sources.files.finding import named_for_splits
from airflow_tfrecord.sources.units import ABSENT, Unit
from airflow_tfrecord.spec.doubts import raise_doubt
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.storage.checked import content_hash

# Only with other values of these can two sources take other rows from one file.
_CHOOSE_ROWS = ("steps", "map_batches", "field", "query", "tables", "parameters")
# Among more files that are each an example, a word such as "train" is about a file's content.
_FEW_FILES = 20


class _Part(NamedTuple):
    """A source that has no others within it, and what it and those around it do to choose rows."""

    source: Source
    units: list[Unit]
    choice: str
    table: str = ""


def check_overlap(plans: Iterable[Plan], accepted: Container[str], *, has_rule: bool) -> None:
    """Stop for what would put rows into the wrong split, or into two."""
    parts = {plan.title: list(_parts_of(plan, "")) for plan in plans}
    _check_shared(parts, accepted)
    for own in () if has_rule else parts.values():
        # A query may well join one split's table with another's.
        for table in dict.fromkeys(part.table for part in own):
            _check_names([part for part in own if part.table == table], accepted)


def _parts_of(plan: Plan, around: str) -> Iterator[_Part]:
    options = {
        name: own for name, own in encoded(plan.source, secrets=True)[1].items() if name in _CHOOSE_ROWS
    }
    # Two functions of one name may well differ.
    choice = content_hash(around, options, list(map(id, plan.source._functions))) if options else around
    if not plan.parts:
        yield _Part(
            plan.source, [unit for unit in plan.listing.units if unit.root and not unit.start], choice
        )
    for part in plan.parts:
        yield from _parts_of(part, choice)
    for name, table in plan.tables.items():
        inner = _parts_of(table, content_hash(choice, name))
        yield from (each._replace(table=each.table or table.title) for each in inner)


def _check_shared(parts: dict[str, list[_Part]], accepted: Container[str]) -> None:
    seen: dict[tuple[str, str], list[tuple[str, str, int]]] = {}
    for number, (split, part) in enumerate((split, part) for split, own in parts.items() for part in own):
        for unit in part.units:
            assert unit.root is not None
            for file in (file for file in unit.files if file.size and file.identity != ABSENT):
                url = f"{unit.root.url}/{file.name}"
                # On disk, a link leads to a file with the same identity.
                alike = seen.setdefault((part.choice, file.identity if unit.root.is_local else url), [])
                for other, other_split, other_number in alike:
                    is_same = other == url or os.path.realpath(other) == os.path.realpath(url)
                    if is_same and (other_number != number or (other != url and not unit.row_per_file)):
                        where = (
                            f"twice in {split}"
                            if other_split == split
                            else f"both in {other_split} and in {split}"
                        )
                        raise_doubt(
                            "shared_files",
                            f"{url}{f', which is also {other},' * (other != url)} would be {where}. "
                            "Give paths that do not overlap, or one source with ratios.",
                            accepted,
                        )
                alike[1:] = [(url, split, number)]


def _check_names(parts: list[_Part], accepted: Container[str]) -> None:
    urls = []
    for part in (part for part in parts if isinstance(part.source, FileSource)):
        has_classes = "label" in part.source.default_features
        for unit in part.units:
            assert unit.root is not None
            names = [""] if has_classes else [file.name for file in unit.files]
            if unit.row_per_file and (part.units[1:] or len(names) > _FEW_FILES):
                names = list({name.rpartition("/")[0] for name in names})
            urls += [f"{unit.root.url}/{name}" for name in names]
    shared = takewhile(
        lambda pair: pair[0] == pair[1],
        zip(*(f(urls, default="").split("/")[:-1] for f in (min, max)), strict=False),
    )
    common = "/".join(name for name, _ in shared)
    if both := named_for_splits([url[len(common) + 1 :] for url in urls]):
        raise_doubt(
            "split_names",
            f"In {common}, {both} are named for different splits, and would be mixed. "
            "Give each split its own source.",
            accepted,
        )
