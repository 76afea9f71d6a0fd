"""Finding the split of each row, by its key and the ratios or by a rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.encoder import conform_batch
from airflow_tfrecord.schema.invalid import InvalidValueError, invalid_reason, quote
from airflow_tfrecord.schema.layout import Group, Leaf
from airflow_tfrecord.shuffle.keys import Ranks, joined, shuffled_ranks, spelled
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.splitting.content import content_hashes
from airflow_tfrecord.splitting.rule import Rule
from airflow_tfrecord.splitting.rules import microseconds_of
from airflow_tfrecord.splitting.values import listed_value, values_in

LEFT_OUT = -1
Indexes = NDArray[np.intp]

# No split can have this name, so the choice of a split says nothing about the order within it.
_RATIO_SALT = "ratio:"


class Strata(msgspec.Struct, frozen=True):
    """The hash of each class, in order, and for each of them the first draw of every split but the first."""

    classes: bytes = b""
    starts: bytes = b""


@dataclass(frozen=True)
class Assigner:
    """
    Divides one source among the ``splits``, which are in order of name.

    :param columns: How each column of the ``rule`` is read.
    :param content: The columns that stand for the key of a row that has none.
    """

    splits: list[str]
    ratios: Mapping[str, float]
    rule: Rule | None
    columns: Mapping[str, Leaf]
    content: Group

    def check(self) -> None:
        """Refuse values or starts that the column cannot be compared with."""
        if self.rule and self.rule.values:
            self._listed if self.rule.kind == "ByColumn" else self._starts  # noqa: B018

    def assign(self, rows: Rows, strata: Strata) -> Indexes:
        """Return the index of each row's split. Raise InvalidValueError if some row can have none."""
        assert rows.keys is not None
        if self.rule is None or self.rule.kind == "ByGroup":
            draws = self.draws(rows) if self.rule is None else self.hashes(rows)
            return np.array([int(end * 2**64) for end in self.ends], np.uint64).searchsorted(draws, "right")
        if self.rule.needs_strata:
            classes = np.frombuffer(strata.classes, np.uint64)
            starts = np.frombuffer(strata.starts, np.uint64).reshape(len(classes), len(self.ends))
            # A class is unknown only if all of its rows are bad records.
            own = starts[classes.searchsorted(self.hashes(rows)).clip(max=len(classes) - 1)]
            return (self.draws(rows)[:, None] >= own).sum(axis=1)
        [(name, leaf)] = self.columns.items()
        values = values_in(rows.batch, name, leaf)
        if self.rule.is_by_time:
            starts, indexes = self._starts
            return np.append(LEFT_OUT, indexes)[starts.searchsorted(values.to_numpy(), "right")]
        found = pc.index_in(spelled(values), pa.array(self._listed, pa.large_binary()))
        if found.null_count:
            value = spelled(values)[0].as_py().decode(errors="backslashreplace")
            raise InvalidValueError(invalid_reason(value, name, "is not among the values of any split"))
        return np.array(list(self._listed.values()))[found.to_numpy()]

    def draws(self, rows: Rows) -> Ranks:
        """Give each row the number that decides its split: by its key, or else by its values."""
        if not rows.has_place_keys:
            return draws_of(rows.keys)
        return content_hashes(conform_batch(rows.batch, self.content), self.content, len(rows))

    def hashes(self, rows: Rows) -> Ranks:
        """Hash each row's group or class."""
        names = joined(
            [values_in(rows.batch, *column) for column in self.columns.items()]
        ).dictionary_encode()
        return draws_of(names.dictionary)[names.indices.to_numpy()]

    @cached_property
    def ends(self) -> list[Fraction]:
        """The share of all splits up to and including each, but for the last."""
        # As decimal text, so that 0.8 and 0.2 divide exactly as 8 and 2 do.
        totals = list(accumulate(Fraction(str(self.ratios[name])) for name in self.splits))
        return [total / totals[-1] for total in totals[:-1]]

    @cached_property
    def _listed(self) -> dict[bytes, int]:
        assert self.rule is not None
        [(name, leaf)] = self.columns.items()
        listed: dict[bytes, int] = {}
        for index, split in enumerate(self.splits):
            for text in self.rule.values[split]:
                if (value := listed_value(text, leaf)) is not None and listed.setdefault(
                    value, index
                ) != index:
                    other = self.splits[listed[value]]
                    raise InvalidSpecError(
                        f'The value {quote(text)} of "{name}" is listed for "{other}" and "{split}".'
                    )
        return listed

    @cached_property
    def _starts(self) -> tuple[NDArray[Any], Indexes]:
        assert self.rule is not None
        [(name, leaf)] = self.columns.items()
        starts = []
        for split in self.splits:
            text = next(iter(self.rule.values[split]), None)
            if text and leaf.is_integer and not text.removeprefix("-").isdecimal():
                raise InvalidSpecError(
                    f'"{name}" holds integers, and the start of "{split}" is not one. Give integers, '
                    "or make times of the column with steps.Select."
                )
            starts.append(
                -(2**63) if text is None else int(text) if leaf.is_integer else microseconds_of(text)
            )
        return np.sort(starts), np.argsort(starts)


def left_out_notes(count: int) -> list[str]:
    """Say how many rows a rule has given to no split."""
    return [f"Left out {count:,} rows whose time is before the start of every split."] * bool(count)


def draws_of(keys: pa.Array) -> Ranks:
    """Give each key a number that decides its split, and that depends on nothing else."""
    return shuffled_ranks(keys, _RATIO_SALT)[:, 0]
