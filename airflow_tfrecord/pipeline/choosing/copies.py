"""
The choice of ``Deduplicate``: a row goes if it is near the first row of one of its bands.

Each row is thus compared with a few others at most, however many copies there are.
"""

import pyarrow as pa

from airflow_tfrecord.pipeline.choosing.roster import NAME, Choice, Roster
from airflow_tfrecord.pipeline.exchange import Partition
from airflow_tfrecord.steps.deduplicate import Deduplicate
from airflow_tfrecord.steps.signatures import SKETCH_WORDS, most_differing_bits

_TRAIN = "train"
_SKETCH = ", ".join(f"sketch{n}" for n in range(SKETCH_WORDS))
_DISTANCE = " + ".join(
    f"bit_count(xor(sketch{n}, first.sketch{n})::HUGEINT)::INTEGER" for n in range(SKETCH_WORDS)
)
# Of equal values within a group, only the first travels. What it matches, the others match too.
_RANKED = f"""
    WITH ranked AS (
        SELECT
            *,
            (position >> 1) + (split = $train)::UBIGINT * {2**63} AS high,
            (position & 1)::UTINYINT AS low
        FROM roster
    ), firsts AS (
        SELECT bands[1] AS value, sketch0, arg_min(row, (high, low)) AS first FROM ranked
        WHERE bands IS NOT NULL GROUP BY ALL
    )
"""
_BY_BAND = f"""
    {_RANKED}
    SELECT ((band >> 32) * $count >> 32)::INTEGER AS partition, *
    FROM (
        SELECT unnest(bands) AS band, high, low, row, home, {_SKETCH}
        FROM ranked SEMI JOIN firsts ON row = first
    )
"""
_COMPARE = f"""
    WITH firsts AS (
        SELECT band, arg_min(bands, (high, low)) AS first FROM bands
        WHERE band IN (SELECT band FROM bands GROUP BY band HAVING count(*) > 1) GROUP BY band
    )
    SELECT DISTINCT first.home AS partition, first.row AS matched, first.high, first.low, row, home
    FROM bands JOIN firsts USING (band) WHERE row != first.row AND {_DISTANCE} <= $most
"""
_NAME_THE_MATCH = """
    SELECT matches.home AS partition, matches.row, high, low, key, split
    FROM matches JOIN roster ON matched = roster.row
"""
_CHOOSE = f"""
    {_RANKED}, best AS (
        SELECT row, arg_min({{'key': key, 'split': split}}, (high, low)) AS other FROM matches GROUP BY row
    )
    SELECT own.row, own.split, own.position, (matched IS NULL)::INTEGER AS copies,
    CASE WHEN matched IS NOT NULL THEN {{
        'step': 'Deduplicate',
        'split': $splits[own.split + 1],
        'key': {NAME.format("own.key")},
        'matched': {NAME.format("matched.key")},
        'matched_split': $splits[matched.split + 1]
    }} END AS dropped
    FROM (
        SELECT
            own.*,
            coalesce(other, CASE WHEN own.row != first THEN {{'key': its.key, 'split': its.split}} END)
                AS matched
        FROM roster own
        LEFT JOIN firsts ON value = own.bands[1] AND firsts.sketch0 = own.sketch0
        LEFT JOIN roster its ON its.row = first
        LEFT JOIN best ON best.row = first
    ) own
"""
_MATCHES = pa.schema(
    {"row": pa.int64(), "high": pa.uint64(), "low": pa.uint8(), "key": pa.binary(), "split": pa.int32()}
)


def drop_copies(step: Deduplicate, roster: Roster) -> Choice:
    """Find each row's match: by band, then at the match's own entry for its name, and back at the row's."""
    exchange, title, splits = roster.exchange, roster.title, list(roster.splits)
    train = splits.index(_TRAIN) if _TRAIN in splits else -1
    most, bands = (0, 1) if step.similarity is None else (most_differing_bits(float(step.similarity)), 16)
    count = exchange.partitions_for(bands * sum(roster.counts.values()))
    by_band = exchange.resend(title, _BY_BAND, roster.partitions(train=train, count=count)).partitions
    found = exchange.resend(
        title, _COMPARE, [Partition({"bands": own}, {"most": most}) for own in by_band.values()]
    )
    beside = [Partition({"matches": own, "roster": roster.groups[n]}) for n, own in found.partitions.items()]
    named = exchange.resend(title, _NAME_THE_MATCH, beside).partitions
    none = exchange.store(pa.RecordBatch.from_pylist([], _MATCHES))
    parameters = {"train": train, "splits": splits}
    groups = roster.groups.items()
    return Choice(
        _CHOOSE, [Partition({"roster": own, "matches": named.get(n, none)}, parameters) for n, own in groups]
    )
