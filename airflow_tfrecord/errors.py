"""The errors that a build raises. Each message says where, what, and how to mend it."""

from typing import ClassVar

__all__ = [
    "BadInputError",
    "CheckFailedError",
    "CorruptDatasetError",
    "DatasetError",
    "EmptySplitError",
    "InputChangedError",
    "InvalidSpecError",
    "MissingInputError",
    "NotErasedError",
    "OverBudgetError",
    "StagingError",
    "StorageError",
    "StorageUnavailableError",
    "VersionExistsError",
    "WorkerError",
]


class DatasetError(Exception):
    """Base of every error of this package. Operators let Airflow retry only the ``retryable`` ones."""

    retryable: ClassVar[bool] = False


class InvalidSpecError(DatasetError, ValueError):
    """A setting is wrong, whatever the data."""


class UnknownConnectionError(InvalidSpecError):
    """Airflow has not found a Connection. It says the same when it could not ask its secrets backend."""

    retryable = True


class BadInputError(DatasetError):
    """The data cannot be stored as the spec describes it."""


class MissingInputError(DatasetError):
    """An input is not there, perhaps because it is late. It ``is_absent`` if no part of it is."""

    retryable = True

    def __init__(self, message: str, is_absent: bool = False) -> None:
        super().__init__(message)
        self.is_absent = is_absent


class EmptySplitError(BadInputError):
    """A split has no examples."""


class OverBudgetError(BadInputError):
    """Rows that have to be worked on together do not fit into ``worker_memory``."""


class CheckFailedError(DatasetError):
    """The version fails its spec's checks in ``count`` places, and is not published."""

    def __init__(self, message: str, count: int = 1) -> None:
        super().__init__(message)
        self.count = count


class VersionExistsError(DatasetError):
    """The version is already published with other content."""


class CorruptDatasetError(DatasetError):
    """A published version is incomplete or damaged."""


class NotErasedError(DatasetError):
    """Some of what is stored of a dataset could not be searched or cleaned, and may still hold the rows."""


class StagingError(DatasetError):
    """What an earlier stage left behind is gone, damaged or out of date, so ``stage`` has to run again."""

    def __init__(self, message: str, stage: str = "prepare") -> None:
        super().__init__(message)
        self.stage = stage


class InputChangedError(StagingError):
    """An input file is not what it was when the build began."""


class StorageError(DatasetError):
    """The storage refused a request, and will refuse it again."""


class StorageUnavailableError(StorageError):
    """The storage cannot serve a request now, but may later."""

    retryable = True


class WorkerError(DatasetError):
    """A worker died, or the user's code in it raised."""

    retryable = True
