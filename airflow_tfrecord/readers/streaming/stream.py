"""An epoch's batches as NumPy arrays, and how far they have been read."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.readers.streaming.arrays import decode_batch
from airflow_tfrecord.readers.streaming.order import Order
from airflow_tfrecord.readers.streaming.shards import ShardCursor, Shards
from airflow_tfrecord.records.parsing import NotAnExampleError
from airflow_tfrecord.schema.layout import Node
from airflow_tfrecord.storage.checked import FORMAT, check_format


class Position(msgspec.Struct, frozen=True):
    """
    How far an epoch has come.

    :param batches: How many its rank had taken, from its ``lanes`` in turn.
    :param since: How many one worker has given after those, if this is that worker's position.
    :param turn: The lane of worker 0, if the epoch did not start with that worker.
    """

    epoch: int = 0
    lanes: int = 1
    batches: int = 0
    since: int = 0
    turn: int = 0

    def of_worker(self, worker: int) -> tuple[int, int]:
        """Return a worker's lane, and how many batches that has passed. A loader starts with worker 0."""
        lane = (worker + self.batches + self.turn) % self.lanes
        return lane, len(range(lane, self.batches, self.lanes)) + self.since


class _State(msgspec.Struct):
    settings: dict[str, Any]
    position: Position
    marks: list[list[int]]


@dataclass(frozen=True)
class Stream:
    """Reads one split. ``marks`` may be shared with other processes, and ``content`` names the examples."""

    shards: Shards
    layout: Node
    content: str
    batch_size: int
    seed: int | None
    rank: int
    ranks: int
    marks: NDArray[np.int64]

    def order(self, epoch: int) -> Order:
        lengths, size = self.shards.lengths, self.shards.example_bytes
        return Order(lengths, size, self.batch_size, self.rank, self.ranks, self.seed, epoch)

    def batches(self, position: Position, worker: int) -> Iterator[Any]:
        """Yield what is left of a worker's lane."""
        order, (lane, passed) = self.order(position.epoch), position.of_worker(worker)
        with closing(ShardCursor(self.shards, self.marks)) as cursor:
            for parts, batches in order.windows(order.lane(lane, position.lanes), passed):
                payloads = cursor.read(parts)
                for places in batches:
                    try:
                        batch = decode_batch(self.layout, [payloads[place] for place in places])
                    except InvalidSpecError:
                        raise
                    except (NotAnExampleError, ValueError, IndexError, OSError, zlib.error) as error:
                        files = " or ".join(
                            dict.fromkeys(self.shards.files[part.shard].url for part in parts)
                        )
                        raise CorruptDatasetError(
                            f"{files}: a record does not fit the features ({error})."
                        ) from None
                    yield batch

    def has_ended(self, position: Position, workers: Iterable[int]) -> bool:
        """Tell whether these workers have no batch left."""
        order = self.order(position.epoch)
        return all(
            passed >= len(order.lane(lane, position.lanes))
            for lane, passed in map(position.of_worker, workers)
        )

    def saved(self, position: Position) -> dict[str, Any]:
        """Return a position as plain data, with the marks from which its lanes go on."""
        order, known = self.order(position.epoch), []
        for lane, passed in map(position.of_worker, range(position.lanes)):
            if window := next(order.windows(order.lane(lane, position.lanes), passed), None):
                mark = self.shards.mark_before(window.parts[0], self.marks)
                known.append([mark, int(self.marks[mark])])
        return {"format": FORMAT, **msgspec.to_builtins(_State(self._settings, position, known))}

    def restored(self, saved: Mapping[str, Any]) -> Position:
        """Take in what ``saved`` returned, unless that was for other batches."""
        try:
            check_format(saved["format"], "The state")
            state = msgspec.convert(saved, _State)
        except (KeyError, TypeError, msgspec.ValidationError):
            raise InvalidSpecError("This is not what a StreamingDataset's state_dict returned.") from None
        for name, value in self._settings.items():
            if state.settings.get(name) != value:
                raise InvalidSpecError(
                    f"The state was saved with the {name} {state.settings.get(name)}, and this has {value}. "
                    "Examples would be lost or repeated. To start a new epoch, call only set_epoch."
                )
        for mark, byte in state.marks:
            self.marks[mark] = byte
        return state.position

    @property
    def _settings(self) -> dict[str, Any]:
        return {
            "content": self.content,
            "batch_size": self.batch_size,
            "seed": self.seed,
            "world size": self.ranks,
        }
