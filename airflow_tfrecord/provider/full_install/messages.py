"""What a task and the process that does its work send each other, besides the events of ``tasks``."""

from typing import Any, NamedTuple


class Order(NamedTuple):
    """
    The pickled ``work``: the task, a function, and its other arguments.

    :param python: The major and minor version of the Python that pickled it.
    :param folders: Where the user's own modules are, such as those beside a DAG.
    """

    work: bytes
    python: tuple[int, int]
    folders: list[str]


class Logged(NamedTuple):
    """A line for the task's log."""

    logger: str
    level: int
    text: str


class Wanted(NamedTuple):
    """Asks for a Connection, as JSON, or for a Variable. The answer is None if there is none."""

    is_connection: bool
    name: str


class Ended(NamedTuple):
    """What the work has returned or raised."""

    result: Any = None
    error: BaseException | None = None
