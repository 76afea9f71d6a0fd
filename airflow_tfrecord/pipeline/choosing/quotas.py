"""The choices of ``Balance`` and of a ``Concat`` with weights: so many rows of each class, by their draws."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.choosing.roster import Choice, Roster
from airflow_tfrecord.pipeline.draws import Draws
from airflow_tfrecord.pipeline.exchange import Partition
from airflow_tfrecord.schema.invalid import quote
from airflow_tfrecord.spec.limits import MAX_COPIES
from airflow_tfrecord.steps.balance import NO_VALUE, Balance
from airflow_tfrecord.steps.mix import Mix

_MOST_SHOWN = 12
_BY_DRAW = """
    SELECT ((draw >> 32) * $count >> 32)::INTEGER AS partition, {0} AS class, draw
    FROM roster WHERE split IN $splits
"""
_COPIES = """
    SELECT row, roster.split, position, coalesce(whole + (draw < cut)::INTEGER, 1) AS copies, NULL AS dropped
    FROM roster LEFT JOIN quotas ON quotas.split = roster.split AND quotas.class = {0}
"""
_NAMES = "SELECT class, min(name) FROM roster WHERE split = $split GROUP BY class"
_QUOTAS = pa.schema({"split": pa.int32(), "class": pa.uint64(), "whole": pa.int64(), "cut": pa.uint64()})


def balance(step: Balance, roster: Roster, *, is_published: bool) -> Choice:
    """Cap each value within each of the step's splits. The notes name only values that are published."""
    too_many = (
        f'Balance finds more than the limit of # values in "{step.column}". To cap so many groups, use a '
        f"Query "
        "with QUALIFY row_number() OVER (PARTITION BY ...)."
    )
    quotas, notes = [], []
    for index, split in enumerate(roster.splits):
        if split not in step.splits or not roster.counts.get(split):
            continue
        draws = _draws(roster, "roster.class", [index], too_many)
        if missing := draws.totals.get(NO_VALUE):
            raise BadInputError(
                f'Balance: {missing:,} rows of "{split}" have no value in "{step.column}". Drop them with a '
                "Where before it, or give them one with a Select."
            )
        most = min(draws.totals.values()) if step.at_most is None else int(step.at_most)
        kept = {value: min(most, count) for value, count in draws.totals.items()}
        quotas.append(_quotas(draws, list(kept.values()), index))
        total = sum(kept.values())
        if is_published and len(kept) <= _MOST_SHOWN:
            found = roster.exchange.query(roster.title, _NAMES, roster.partitions(split=index))
            names = {
                c: n
                for each in found
                for c, n in zip(*(own.to_pylist() for own in each.columns), strict=True)
            }
            shares = ", ".join(sorted(f"{quote(names[c])} {n:,} ({n / total:.1%})" for c, n in kept.items()))
        else:
            least, most = min(kept.values()), max(kept.values())
            shares = f"{len(kept):,} values, each with {least:,} to {most:,}"
            shares += f" ({least / total:.1%} to {most / total:.1%})"
        notes.append(f'Balance kept {total:,} of the {roster.counts[split]:,} rows of "{split}": {shares}.')
    return _choice(roster, "roster.class", quotas, notes)


def mix(step: Mix, roster: Roster, parts: Sequence[int], *, may_repeat: bool) -> Choice:
    """Give each source its share. ``parts`` has, for each input, the number of the source that it is in."""
    part = f"{list(parts)}[input + 1]::UBIGINT"
    draws = _draws(roster, part, range(len(roster.splits)), "")
    weights = [Fraction(str(weight)) for weight in step.weights]
    shares, sizes = [w / sum(weights) for w in weights], [draws.totals.get(n, 0) for n in range(len(weights))]
    for number in (
        n for n, (share, size) in enumerate(zip(shares, sizes, strict=True), 1) if share and not size
    ):
        raise BadInputError(f"Source {number} of the Concat has no rows, and so cannot have its share.")
    total = step.total or min(
        math.floor(size / share) for share, size in zip(shares, sizes, strict=True) if share
    )
    wanted = apportioned(total, shares)
    for number, (count, size) in enumerate(zip(wanted, sizes, strict=True), 1):
        if count > size * (MAX_COPIES if may_repeat else 1):
            why = (
                f"each more than the limit of {MAX_COPIES:,} times"
                if may_repeat
                else "which needs shuffle=True"
            )
            raise BadInputError(
                f"Source {number} of the Concat has {size:,} rows, and its share of the total is {count:,}. "
                f"Its rows would be repeated, {why}. Lower its weight or the total."
            )
    quotas = _quotas(draws, [wanted[number] for number in draws.totals], 0)
    in_each = [
        quotas.set_column(0, "split", pa.repeat(np.int32(n), len(quotas))) for n in range(len(roster.splits))
    ]
    shown = (
        f"{count:,} ({count / total:.1%}) from the {size:,} of source "
        f"{number}{', with repeats' * (count > size)}"
        for number, (count, size) in enumerate(zip(wanted, sizes, strict=True), 1)
    )
    return _choice(roster, part, in_each, [f"Concat took {total:,} rows: {'; '.join(shown)}."])


def apportioned(total: int, shares: Sequence[Fraction]) -> list[int]:
    """Round the shares of a total so that they add up: the largest remainders are rounded up."""
    counts = [math.floor(total * share) for share in shares]
    by_remainder = sorted(range(len(shares)), key=lambda n: counts[n] - total * shares[n])
    return [count + (n in by_remainder[: total - sum(counts)]) for n, count in enumerate(counts)]


def _draws(roster: Roster, class_sql: str, splits: Sequence[int], too_many: str) -> Draws:
    count = roster.exchange.partitions_for(sum(roster.counts.values()))
    partitions = roster.partitions(count=count, splits=list(splits))
    sent = roster.exchange.resend(roster.title, _BY_DRAW.format(class_sql), partitions)
    return Draws.count(roster.exchange, roster.title, list(sent.partitions.values()), too_many)


def _quotas(draws: Draws, wanted: Sequence[int], split: int) -> pa.RecordBatch:
    """Say how often each row of a class is taken, and below which draw once more."""
    sizes = np.array(list(draws.totals.values()), np.int64)
    whole, rest = np.divmod(np.array(wanted, np.int64), sizes)
    cuts = np.where(rest > 0, draws.at(np.where(rest > 0, rest, sizes)[:, None])[:, 0], np.uint64(0))
    return pa.record_batch([[split] * len(sizes), list(draws.totals), whole, cuts], _QUOTAS)


def _choice(roster: Roster, class_sql: str, quotas: list[pa.RecordBatch], notes: list[str]) -> Choice:
    stored = roster.exchange.store(pa.concat_batches([pa.RecordBatch.from_pylist([], _QUOTAS), *quotas]))
    partitions = [Partition({"roster": pieces, "quotas": stored}) for pieces in roster.groups.values()]
    return Choice(_COPIES.format(class_sql), partitions, notes)
