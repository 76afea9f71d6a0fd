"""Reading a version from PyTorch, without TensorFlow, TFDS, Beam or Airflow."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import index
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch.utils.data import IterableDataset, get_worker_info

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.readers.streaming.shards import Shards
from airflow_tfrecord.readers.streaming.stream import Position, Stream
from airflow_tfrecord.readers.streaming.trainers import EPOCHS, is_divided_by_accelerate
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.location import Location

__all__ = ["StreamingDataset"]

_MOST_WORKERS = 1024
_SMALL_BYTES = 1 << 20
_IN_WORKERS = 3


class StreamingDataset(IterableDataset):
    """
    The batches of a split. Over all ranks and loader workers, each example comes once in an epoch.

    Give it to a ``DataLoader`` with ``batch_size=None``. Every rank gets the same number of batches.

    :param path: The folder of a version, on disk or in a bucket.
    :param split: One, several as ``"a+b"``, or ``"all"``. By default ``train``, or the only one.
    :param batch_size: The examples in each of a rank's batches. Its last two may have fewer.
    :param shuffle: Whether the order follows from the ``seed`` and the epoch, or is the stored one.
    :param seed: The same on all ranks.
    :param rank: With ``world_size``, which share it reads. By default those of ``torch.distributed``, or else
        of the environment.
    :param world_size: The number of shares, which is that of the data-parallel ranks.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        split: str | None = None,
        batch_size: int = 32,
        shuffle: bool = False,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if type(batch_size) is not int or batch_size < 1 or type(seed) is not int:
            raise InvalidSpecError(
                f"batch_size and seed must be whole numbers, the first above 0, not {batch_size!r}, {seed!r}."
            )
        self._given = None if rank is None and world_size is None else _checked(rank, world_size)
        version = Version.open(Location.parse(path))
        self._shards, self._layout = Shards.of(version, split), version.stock_layout
        sizes = [(version.folder.relative(file.url), file.size) for file in self._shards.files]
        self._content = content_hash(
            version.info.version, sizes, version.manifest and version.manifest.content
        )
        self._batch_size, self._seed = batch_size, seed if shuffle else None
        # What a worker that is spawned cannot find out for itself.
        self._inherited: tuple[tuple[int, int] | None, bool] = None, False
        # A worker has its own copy of this object, so what it has to know is in shared memory: the position
        # at which the latest pass began and whether workers made it, whether that is a loaded one, the pass
        # that each worker has last ended, who has yet to begin an epoch that was set, and the marks.
        self._began = torch.tensor([0, 1, 0, 0]).share_memory_()
        self._resumes = torch.zeros(1, dtype=torch.bool).share_memory_()
        self._ended = torch.full((_MOST_WORKERS,), -1, dtype=torch.int64).share_memory_()
        self._awaits = torch.zeros(_MOST_WORKERS, dtype=torch.bool).share_memory_()
        self._marks = torch.zeros(self._shards.first_marks[-1], dtype=torch.int64).share_memory_()
        # Where this process has come to, and where a worker was told to go on from.
        self._position = Position()
        self._restored: Position | None = None
        # A state that was loaded, until the loop sets its epoch.
        self._loaded: Position | None = None
        self._is_set_by_hand = False
        EPOCHS.add(self)

    def __len__(self) -> int:
        """Return the number of batches that each rank gets in an epoch."""
        return self._stream.order(0).num_batches

    def __iter__(self) -> Iterator[Any]:
        info = get_worker_info()
        worker, lanes = (info.id, info.num_workers) if info else (0, 1)
        if self._stream.ranks > 1 and (self._inherited[1] or is_divided_by_accelerate(self)):
            raise InvalidSpecError(
                "Accelerate's prepare divides this loader among the processes, and the dataset has divided "
                "its examples among them already, so most would be lost. Leave the loader out of prepare, or "
                "let Accelerate alone divide it, with StreamingDataset(..., rank=0, world_size=1)."
            )
        self._ended[worker] = -1
        position, self._restored = self._restored, None
        if position is None:
            position = self._shared if self._resumes[0] else Position(self._shared.epoch)
        if position.lanes != lanes and 0 < position.batches + position.since < len(self):
            raise InvalidSpecError(
                f"The state was saved with {position.lanes} loader workers, and this has {lanes}. "
                "In the middle of an epoch, their number cannot change."
            )
        self._position = replace(position, lanes=lanes)
        self._share(self._position, in_workers=info is not None)
        return self._batches(self._position, worker)

    @property
    def epoch(self) -> int:
        """The epoch that was set, or that of a state which was loaded."""
        return self._shared.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass. A state that was loaded for this epoch stays in force."""
        if (epoch := index(epoch)) < 0:
            raise InvalidSpecError(f"An epoch is a number from 0 on, not {epoch}.")
        if epoch < self.epoch and self._resumes[0]:
            raise InvalidSpecError(
                f"The state that was loaded is in epoch {self.epoch}, and {epoch} would repeat examples. "
                "Start the loop at dataset.epoch."
            )
        self._awaits[:] = self._is_set_by_hand = True
        loaded, self._loaded = self._loaded, None
        if loaded and loaded.epoch == epoch:
            # A look at one batch may have read ahead to the epoch's end.
            self._resume(loaded)
        self._go_to(epoch)

    def _follow(self, epoch: int) -> None:
        if not self._is_set_by_hand and epoch > self.epoch:
            self._go_to(epoch)

    def _resume(self, position: Position) -> None:
        self._resumes[:], self._position = True, position
        self._share(position)

    def _go_to(self, epoch: int) -> None:
        if epoch != self.epoch:
            self._resumes[:] = False
            self._position = Position(epoch)
            self._share(self._position)

    def state_dict(self, batches: int | None = None) -> dict[str, Any]:
        """
        Return how far the epoch has come, as plain data.

        :param batches: How many the training loop has taken since it began its pass over the loader. It is
            needed with loader workers, which read ahead, unless the loader is a ``StatefulDataLoader``.
        """
        if get_worker_info():
            return self._stream.saved(self._position)
        if batches is None and self._began[_IN_WORKERS]:
            raise InvalidSpecError(
                "The loader's workers read ahead, so only the training loop knows how far it has come. "
                "Call state_dict(batches=N) with the number that it has taken in this pass."
            )
        taken, left = (
            self._position.since if batches is None else index(batches),
            len(self) - self._shared.batches,
        )
        if not 0 <= taken <= left:
            raise InvalidSpecError(
                f"This pass has {left:,} batches, so the loop cannot have taken {taken:,}."
            )
        return self._stream.saved(replace(self._shared, batches=self._shared.batches + taken))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next pass go on from where a state was saved."""
        position, info = self._stream.restored(state), get_worker_info()
        # A StatefulDataLoader hands its state over only as a pass begins, and so after set_epoch.
        if self._awaits[info.id if info else 0] and position.epoch != self.epoch:
            workers = [info.id] if info else range(position.lanes)
            if position.epoch == self.epoch - 1 and self._stream.has_ended(position, workers):
                # The loader goes on with the worker after the one that gave the last batch.
                turn = (position.turn + position.batches - len(self)) % position.lanes
                self._restored = Position(self.epoch, position.lanes, turn=turn) if info else None
                return
            raise InvalidSpecError(
                f"The state is in epoch {position.epoch}, and set_epoch has chosen {self.epoch}. Load it "
                "first or, with a StatefulDataLoader, save the epoch beside it and start the loop there."
            )
        if info:
            self._position = self._restored = position
        else:
            self._loaded = position
            self._resume(position)

    def __getstate__(self) -> dict[str, Any]:
        # A worker that is spawned is in no process group, and knows of no trainer.
        return vars(self) | {
            "_inherited": (_of_group() or self._inherited[0], is_divided_by_accelerate(self))
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for tensor in (self._began, self._resumes, self._ended, self._awaits, self._marks):
            tensor.share_memory_()
        EPOCHS.add(self)

    @property
    def _stream(self) -> Stream:
        rank = self._given or _of_group() or self._inherited[0] or _of_environment()
        settings = self._content, self._batch_size, self._seed
        return Stream(self._shards, self._layout, *settings, *rank, self._marks.numpy())

    @property
    def _shared(self) -> Position:
        return Position(*self._began[:_IN_WORKERS].tolist())

    def _share(self, position: Position, *, in_workers: bool = False) -> None:
        self._began[:] = torch.tensor([position.epoch, position.lanes, position.batches, in_workers])

    def _batches(self, position: Position, worker: int) -> Iterator[Any]:
        self._awaits[worker] = False
        for since, arrays in enumerate(self._stream.batches(position, worker), position.since + 1):
            self._position, batch = replace(position, since=since), _as_tensors(arrays)
            yield _Batch(batch) if get_worker_info() and isinstance(batch, dict) else batch
        # A loaded state is used up by a pass that all workers end, and not by a look at its first batch.
        info = get_worker_info()
        self._ended[worker] = this_pass = (info.seed - info.id) % 2**62 if info else 0
        if (self._ended[: position.lanes] == this_pass).all():
            self._resumes[:] = False


def _checked(rank: Any, world_size: Any) -> tuple[int, int]:
    with suppress(TypeError):
        if 0 <= index(rank) < index(world_size):
            return index(rank), index(world_size)
    raise InvalidSpecError(
        f"rank and world_size must be whole numbers, with rank the lower, not {rank!r}, {world_size!r}."
    )


def _of_group() -> tuple[int, int] | None:
    group = torch.distributed
    return (
        (group.get_rank(), group.get_world_size())
        if group.is_available() and group.is_initialized()
        else None
    )


def _of_environment() -> tuple[int, int]:
    rank, size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if rank in (None, "0") and size in (None, "1"):
        return 0, 1
    if rank is None or size is None:
        raise InvalidSpecError(
            "Only one of RANK and WORLD_SIZE is set, and torch.distributed is not initialized, so it is not "
            "known which examples are this process's. Set both, or give StreamingDataset rank and world_size."
        )
    return _checked(int(rank), int(size))


class _Batch(dict[str, Any]):
    """Goes from a worker to its loader in one piece. PyTorch would pass a file descriptor for each tensor."""

    def __copy__(self) -> "_Batch":
        return _Batch(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (_by_value(self),)


class _ByValue(NamedTuple):
    array: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.from_numpy, (self.array,)


def _by_value(value: Any) -> Any:
    """Have small tensors pickled as their bytes. Users' code may have put anything else into a batch."""
    if isinstance(value, dict):
        return {name: _by_value(item) for name, item in value.items()}
    if type(value) is list:
        return value if value and isinstance(value[0], bytes) else list(map(_by_value, value))
    with suppress(TypeError, RuntimeError):
        if type(value) is torch.Tensor and value.nbytes < _SMALL_BYTES:
            return _ByValue(value.numpy())
    return value


def _as_tensors(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_tensors(item) for name, item in value.items()}
    if isinstance(value, list):
        return value if value and isinstance(value[0], bytes) else list(map(_as_tensors, value))
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value
