"""The choice of ``Decontaminate``: the benchmark's runs of words as hashes, and the search for them."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.choosing.roster import NAME, Choice, Roster
from airflow_tfrecord.pipeline.exchange import Exchange, Partition, Piece, Routed, Sender, read_pieces
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.pipeline.unit_rows import Unplaced
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT, Unit
from airflow_tfrecord.spec.doubts import raise_doubt
from airflow_tfrecord.spec.limits import MAX_BENCHMARK_WORDS
from airflow_tfrecord.steps.base import Step
from airflow_tfrecord.steps.batch import Batch
from airflow_tfrecord.steps.words import Hashes, texts_in, words_of
from airflow_tfrecord.storage.location import Location

_RUNS, _PLACES = 0, 1
# A text of so few words, such as an answer or a subject, is in many rows by chance.
_FEW_WORDS = 2
_FILTER_BITS = 24
_SHORT_MATCHES = "SELECT count(*), min(place) FROM roster JOIN places USING (text) WHERE is_short"
_CHOOSE = f"""
    SELECT row, split, position, (text IS NULL)::INTEGER AS copies, CASE WHEN text IS NOT NULL THEN {{
        'step': 'Decontaminate', 'split': $splits[split + 1], 'key': {NAME.format("key")}, 'matched': place
    }} END AS dropped
    FROM roster LEFT JOIN places USING (text)
"""


@dataclass(frozen=True, repr=False)
class AsTexts(Step):
    """The last step of a benchmark, which types its columns and leaves out its key."""

    def needs(self, column: str, afterwards: Needed) -> bool:
        return True

    def apply(self, batch: Batch) -> Batch:
        names = [name for name in batch.names if name not in batch.key] or batch.names
        return batch.select({name: batch.typed([name]).column(0) for name in names})


@dataclass(frozen=True)
class _BenchmarkSender(Sender):
    """Sends the hash of each run with its text's row, and apart from those the place of each row."""

    segment: Segment
    words: int

    def rows(self, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        for rows in unplaced.rows_among(self.segment.read(unit, {})):
            numbers = rows.numbers + index * ROWS_OF_A_UNIT
            for texts, owners in (each for column in rows.stored.columns for each in texts_in(column)):
                for hashes, lengths, of in self._runs(texts):
                    runs = {"hash": hashes, "length": lengths.astype(np.int8), "text": numbers[owners[of]]}
                    yield pa.record_batch(runs), np.full(len(hashes), _RUNS)
            places = [unit.place(number, relative=True) for number in rows.numbers.tolist()]
            yield pa.record_batch({"text": numbers, "place": places}), np.full(len(rows), _PLACES)

    def identity(self, unit: Unit) -> object:
        return self.segment._describe(), self.words

    def _runs(self, texts: pa.Array) -> Iterator[tuple[Hashes, NDArray[Any], NDArray[np.intp]]]:
        """A quote may have "e-mail" as two words or as one."""
        sent = np.empty(0, np.uint64)
        for words in (words_of(texts), words_of(texts, punctuation="")):
            hashes, owners = words.shingles(self.words)
            are_new = ~np.isin(hashes, sent)
            yield hashes[are_new], np.minimum(words.lengths, self.words)[owners[are_new]], owners[are_new]
            sent = hashes


class _Index(NamedTuple):
    """The sorted ``hashes``, the row of each, their ``lengths``, and a filter by their highest bits."""

    hashes: Hashes
    texts: NDArray[np.int64]
    lengths: set[int]
    may_have: NDArray[np.bool_]


@dataclass(frozen=True)
class Benchmark:
    """A benchmark in the exchange. Calling it finds, for each text, the longest run that it shares."""

    folder: Location
    runs: tuple[Piece, ...]
    places: tuple[Piece, ...]

    def __call__(self, texts: pa.Array) -> dict[str, pa.Array]:
        index, words = _index(self.folder, self.runs), words_of(texts)
        found, lengths = np.full(len(texts), -1, np.int64), np.zeros(len(texts), np.int64)
        owners, remaining = words.owners, words.remaining
        for length, hashes in (each for each in words.runs(max(index.lengths)) if each[0] in index.lengths):
            starts = np.flatnonzero(index.may_have[hashes >> np.uint64(64 - _FILTER_BITS)])
            at = index.hashes.searchsorted(hashes[starts]).clip(max=len(index.hashes) - 1)
            are_there = (index.hashes[at] == hashes[starts]) & (remaining[starts] >= length)
            rows, firsts = np.unique(owners[starts[are_there]], return_index=True)
            found[rows], lengths[rows] = index.texts[at[are_there][firsts]], length
        is_short = (lengths <= _FEW_WORDS) & (lengths < words.lengths)
        return {"text": pa.array(found, mask=found < 0), "is_short": pa.array(is_short)}


def send_benchmark(
    exchange: Exchange, title: str, inputs: Sequence[tuple[Segment, list[Unit]]], words: int
) -> Benchmark:
    """Hash the texts of a benchmark's inputs."""
    sent = exchange.send(
        f"Hashing {title}", [(_BenchmarkSender(segment, words), units) for segment, units in inputs]
    )
    for record in sent.set_aside:
        raise BadInputError(f"{record.full_place}: {record.reason}.")
    runs = sent.partitions.get(_RUNS, [])
    if not runs:
        raise BadInputError(
            f"Decontaminate finds no text in its benchmark, {title}, and so would drop nothing."
        )
    if sum(piece.rows for piece in runs) > MAX_BENCHMARK_WORDS:
        raise BadInputError(
            f"Decontaminate's benchmark has more than the limit of {MAX_BENCHMARK_WORDS:,} runs of words. "
            "Divide it among several such steps."
        )
    return Benchmark(exchange.area.exchange, tuple(runs), tuple(sent.partitions[_PLACES]))


def drop_quotes(benchmark: Benchmark, roster: Roster, words: int, accepted: Container[str]) -> Choice:
    """Drop the rows that were marked, unless they only happen to have a word or two of the benchmark."""
    tables = [{"roster": own, "places": list(benchmark.places)} for own in roster.groups.values()]
    found = roster.exchange.query(roster.title, _SHORT_MATCHES, list(map(Partition, tables)))
    if words > _FEW_WORDS and (count := sum(each[0][0].as_py() for each in found)):
        place = min(filter(None, (each[1][0].as_py() for each in found)))
        raise_doubt(
            "short_matches",
            f"Decontaminate would drop {count:,} rows only because they have a text of one or two words, "
            f"such as one in {place}. Give the benchmark a Select that keeps only its passages.",
            accepted,
        )
    return Choice(_CHOOSE, [Partition(own, {"splits": list(roster.splits)}) for own in tables])


@lru_cache(maxsize=1)
def _index(folder: Location, pieces: tuple[Piece, ...]) -> _Index:
    runs = pa.Table.from_batches(read_pieces(folder, pieces))
    order = np.argsort(hashes := runs["hash"].to_numpy(), stable=True)
    may_have = np.zeros(1 << _FILTER_BITS, np.bool_)
    may_have[hashes >> np.uint64(64 - _FILTER_BITS)] = True
    return _Index(
        hashes[order], runs["text"].to_numpy()[order], set(runs["length"].unique().to_pylist()), may_have
    )
