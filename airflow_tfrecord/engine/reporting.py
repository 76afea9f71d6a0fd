"""How work tells its launcher of progress and failure. Beam says nothing until the job ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Advanced(NamedTuple):
    """Some more examples are done, or an item of this size is."""

    examples: int = 0
    size: int = 0


class Failed(NamedTuple):
    """The job cannot succeed."""

    error: BaseException


Listener = Callable[[Advanced | Failed], None]

# A job that runs in its launcher's thread has a listener of its own. A worker has one for all its threads.
_of_thread: ContextVar[Listener | None] = ContextVar("listener", default=None)
_of_process: list[Listener] = []


def report(event: Advanced | Failed) -> None:
    """Tell the launcher, if one is listening."""
    own = _of_thread.get()
    for listener in [own] if own else _of_process:
        listener(event)


def listen_in_process(listener: Listener) -> None:
    """Hear what any thread of this process reports."""
    _of_process.append(listener)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Hear what this thread reports."""
    token = _of_thread.set(listener)
    try:
        yield
    finally:
        _of_thread.reset(token)
