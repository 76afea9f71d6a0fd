"""What GCS and S3 have in common: flat names, and one layer of retries."""

import logging
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import tenacity

from airflow_tfrecord.errors import DatasetError, StorageError, StorageUnavailableError
from airflow_tfrecord.storage.store import FileInfo, NotFoundError, Store, shown_names

log = logging.getLogger(__name__)

T = TypeVar("T")

DEADLINE_SECONDS = 120.0
FIRST_WAIT_SECONDS = 0.5
TIMEOUT_SECONDS = 60
# Few, as someone who has set no credentials at all should hear of it soon.
_TRIES_FOR_CREDENTIALS = 5


class PreconditionFailedError(NotFoundError):
    """The object's state is not the one that the request was made for."""


class RefusedError(StorageError):
    """The store does not accept the credentials, or not for this request."""


class Session(NamedTuple):
    """A library's client, and something that tells its credentials from others."""

    client: Any
    key: str | None


class ObjectStore(Store):
    """A store of objects. Its client's own retries are off, so that those here are the only ones."""

    def __init__(self, conn_id: str | None) -> None:
        self.conn_id = conn_id
        self._session: Session | None = None
        self._connecting = threading.Lock()

    @abstractmethod
    def connect(self) -> Session:
        """Make a client with the credentials that the Connection or the environment has now."""

    @abstractmethod
    def lacks_credentials(self, error: BaseException) -> bool:
        """Tell whether the library could not get credentials."""

    def is_refusal(self, error: Exception) -> bool:
        """Tell whether the same request may succeed with other credentials."""
        return self.status_of(error) in (401, 403)

    @property
    def session(self) -> Session:
        with self._connecting:
            self._session = self._session or self.connect()
            return self._session

    @abstractmethod
    def is_transient(self, error: BaseException) -> bool:
        """Tell whether the same request may succeed later."""

    @abstractmethod
    def status_of(self, error: Exception) -> int | None:
        """Return the HTTP status behind an error, but None for a bucket that does not exist."""

    @abstractmethod
    def list_page(
        self, url: str, *, recursive: bool, token: str | None, after: str = ""
    ) -> tuple[list[FileInfo], list[str], str | None]:
        """
        Return one page of the files and folders whose URLs start with this one, and the next's token.

        :param after: Those whose rest sorts before this may be left out.
        """

    @abstractmethod
    def put_new(self, url: str, data: bytes) -> None:
        """Create an object, on the condition that none has its name."""

    def children(self, url: str) -> tuple[list[FileInfo], list[str]]:
        pages = list(self._pages(url, recursive=False))
        return [file for files, _ in pages for file in files], [name for _, names in pages for name in names]

    def folder_names(self, url: str) -> list[str]:
        # The listing starts behind the hidden files, of which a dataset has two for each version. A slash
        # would sort there too, but a store that keeps real folders, as SeaweedFS does, takes it for a path.
        pages = self._pages(url, recursive=False, after=".~")
        return shown_names(folder for _, folders in pages for folder in folders)

    def walk(self, url: str, hidden: Callable[[str], bool] | None = None) -> Iterator[FileInfo]:
        for files, _ in self._pages(url, recursive=True):
            for file in files:
                if not (hidden and any(map(hidden, file.url[len(url) + 1 :].split("/")))):
                    yield file

    def create(self, url: str, data: bytes) -> bool:
        def attempt() -> bool:
            with suppress(PreconditionFailedError), in_bucket(url):
                self.request(url, lambda: self.put_new(url, data))
                return True
            # The object may be this very one, from a request whose reply was lost.
            return self.read(url) == data

        try:
            # Between the two requests, its owner may have deleted it.
            return _retried(attempt, _is_not_found)()
        except NotFoundError:
            raise StorageUnavailableError(
                f"{url} could be neither created nor read for {DEADLINE_SECONDS:.0f} s."
            ) from None

    def request(self, url: str, call: Callable[[], T], *, needs: str | None = None) -> T:
        """Make a request about an object, again if need be. The one that it ``needs`` may not be there."""
        used = self._session
        try:
            with self.named(url):
                return self.retrying(call)()
        except RefusedError:
            if needs and self._is_absent(needs):
                raise NotFoundError(needs) from None
            if not self._has_other_credentials(url, used):
                raise
        with self.named(url):
            return self.retrying(call)()

    def retrying(self, call: Callable[..., T]) -> Callable[..., T]:
        """Repeat a call after transient errors, and with a new client if it had no credentials."""

        def attempt(*args: Any, **kwargs: Any) -> T:
            try:
                return call(*args, **kwargs)
            except Exception as error:
                if self._got_no_credentials(error):
                    self._session = None
                raise

        return _retried(
            _retried(attempt, self._got_no_credentials, _TRIES_FOR_CREDENTIALS), self.is_transient
        )

    @contextmanager
    def named(self, url: str) -> Iterator[None]:
        """Turn the client's errors into ours, which name the object."""
        try:
            yield
        except DatasetError:
            raise
        except Exception as error:
            if self.is_transient(error):
                raise StorageUnavailableError(
                    f"{url} was unavailable for {DEADLINE_SECONDS:.0f} s: {self.describe(error)}"
                ) from None
            if self.lacks_credentials(error):
                raise StorageUnavailableError(
                    f"{url}: no credentials could be had. {self.describe(error)}"
                ) from None
            status = self.status_of(error)
            if status in (404, 412):
                raise (NotFoundError if status == 404 else PreconditionFailedError)(url) from None
            kind = RefusedError if self.is_refusal(error) else StorageError
            raise kind(f"{url}: {self.describe(error)}") from None

    def describe(self, error: Exception) -> str:
        """Say what went wrong, without anything that grants access."""
        return f"{type(error).__name__}: {error}"

    def _got_no_credentials(self, error: BaseException) -> bool:
        # Within a request, only looking up a Connection raises an error of ours.
        return error.retryable if isinstance(error, DatasetError) else self.lacks_credentials(error)

    def _is_absent(self, url: str) -> bool:
        """Ask a listing, as credentials that are limited to a folder may be refused a name that is free."""

        def is_unlisted() -> bool:
            return all(file.url != url for file in self._page(url, recursive=False, token=None)[0])

        with suppress(RefusedError):
            return is_unlisted()
        # They may be limited to the folder of this very name.
        try:
            self._page(f"{url}/", recursive=False, token=None)
        except RefusedError:
            return False
        # Or the refusals were passing ones.
        with suppress(RefusedError):
            return is_unlisted()
        return True

    def _has_other_credentials(self, url: str, used: Session | None) -> bool:
        """Ask for credentials anew, as a key may have been rotated since the client was made."""
        if used is None:
            return False
        if self._session is used:
            self._session = None
        with self.named(url):
            return self.retrying(lambda: self.session)().key != used.key

    def _page(
        self, start: str, *, recursive: bool, token: str | None, after: str = ""
    ) -> tuple[list[FileInfo], list[str], str | None]:
        name = start.rstrip("/")
        with in_bucket(name):
            return self.request(
                name, lambda: self.list_page(start, recursive=recursive, token=token, after=after)
            )

    def _pages(
        self, url: str, *, recursive: bool, after: str = ""
    ) -> Iterator[tuple[list[FileInfo], list[str]]]:
        token = None
        while True:
            files, folders, token = self._page(f"{url}/", recursive=recursive, token=token, after=after)
            # Consoles make an empty object for a folder.
            yield (
                [file for file in files if not file.url.endswith("/")],
                [name.rstrip("/") for name in folders],
            )
            if not token:
                return


@contextmanager
def in_bucket(url: str) -> Iterator[None]:
    """Make a request that needs no object to exist, so that "not found" can only mean the bucket."""
    try:
        yield
    except PreconditionFailedError:
        raise
    except NotFoundError:
        raise StorageError(f"{url}: the bucket does not exist.") from None


def split_url(url: str) -> tuple[str, str]:
    """Return the bucket and the object's name."""
    bucket, _, name = url.partition("://")[2].partition("/")
    return bucket, name


def _retried(
    call: Callable[..., T], may_pass: Callable[[BaseException], bool], tries: int | None = None
) -> Callable[..., T]:
    """Repeat a call, with full jitter, until the deadline or for so many ``tries``."""
    return partial(_retrying(may_pass, FIRST_WAIT_SECONDS, DEADLINE_SECONDS, tries), call)


@cache
def _retrying(
    may_pass: Callable[[BaseException], bool], first_wait: float, deadline: float, tries: int | None
) -> tenacity.Retrying:
    """Share one, as each has a ``threading.local``. On Python 3.11, collecting those can deadlock Dask."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        wait=tenacity.wait_random_exponential(first_wait, max=deadline / 6),
        stop=tenacity.stop_after_attempt(tries) if tries else tenacity.stop_before_delay(deadline),
        before_sleep=_log_retry,
        reraise=True,
    )


def _is_not_found(error: BaseException) -> bool:
    return isinstance(error, NotFoundError)


def _log_retry(state: tenacity.RetryCallState) -> None:
    error = state.outcome.exception() if state.outcome else None
    log.warning(
        "A storage request failed with %s. Trying again in %.1f s", type(error).__name__, state.upcoming_sleep
    )
