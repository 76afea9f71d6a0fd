"""
What trainers do to a loader, and what a dataset has to do about it.

Lightning loads this module for every ``Trainer``, through an entry point. So it imports nothing heavy.
"""

import sys
import weakref
from collections.abc import Mapping
from typing import Any, Protocol


class Follower(Protocol):
    """A dataset that goes through a trainer's epochs."""

    def _follow(self, epoch: int) -> None: ...


class Epochs:
    """Tells the datasets of this process which epoch comes next. Lightning tells only samplers."""

    def __init__(self) -> None:
        self._datasets: weakref.WeakSet[Follower] = weakref.WeakSet()
        self._next: int | None = None

    def add(self, dataset: Follower) -> None:
        """Have a dataset follow, also one that is made anew for an epoch."""
        self._datasets.add(dataset)
        if self._next is not None:
            dataset._follow(self._next)

    def go_to(self, epoch: int | None) -> None:
        """Say which epoch comes next, or None when the training is over."""
        self._next = epoch
        if epoch is not None:
            for dataset in list(self._datasets):
                dataset._follow(epoch)


EPOCHS = Epochs()


def lightning_callbacks() -> list[Any]:
    """Return the callback that sets the epochs. Lightning has two packages, each with its own base class."""
    packages = [
        sys.modules[name] for name in ("lightning.pytorch", "pytorch_lightning") if name in sys.modules
    ]
    return [_callback_of(tuple(package.Callback for package in packages))]


class _SetEpoch:
    """A loader's workers may start before an epoch's first hook, so each is set when the one before ends."""

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: Mapping[str, Any]) -> None:
        if trainer.state.fn == "fit":
            EPOCHS.go_to(checkpoint["loops"]["fit_loop"]["epoch_progress"]["current"]["processed"])

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        EPOCHS.go_to(trainer.current_epoch + 1)

    def teardown(self, trainer: Any, module: Any, stage: str) -> None:
        EPOCHS.go_to(None)

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        EPOCHS.go_to(None)

    def __reduce__(self) -> tuple[Any, ...]:
        return _callback_of, (type(self).__bases__[1:],)


def _callback_of(bases: tuple[type, ...]) -> Any:
    return type("SetEpoch", (_SetEpoch, *bases), {})()


def is_divided_by_accelerate(dataset: object) -> bool:
    """Tell whether a loader that Accelerate has prepared is reading a dataset, for several processes."""
    state = sys.modules.get("accelerate.state")
    loader = state.GradientState().active_dataloader if state else None
    within = getattr(loader, "dataset", None)
    while within is not None and within is not dataset:
        within = getattr(within, "dataset", None)
    return within is dataset and state is not None and state.PartialState().num_processes > 1
