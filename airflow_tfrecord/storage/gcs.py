"""Google Cloud Storage. An identity is an object's generation."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from http.client import IncompleteRead
from itertools import chain
from typing import Any

import google.auth.exceptions
import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, RequestRangeNotSatisfiable
from google.auth.credentials import AnonymousCredentials
from google.cloud.storage import Blob, Client
from google.oauth2.credentials import Credentials

# The errors of version 3 of the client derive from these. Airflow's constraints may pin version 2.
from google.resumable_media import DataCorruption, InvalidResponse

from airflow_tfrecord.errors import DatasetError, StorageUnavailableError
from airflow_tfrecord.storage import access
from airflow_tfrecord.storage.object_store import (
    TIMEOUT_SECONDS,
    ObjectStore,
    Session,
    in_bucket,
    split_url,
)
from airflow_tfrecord.storage.store import (
    CHUNK_BYTES,
    REQUESTS_AT_ONCE,
    TRANSIENT_STATUSES,
    FileInfo,
    NotFoundError,
    in_parts,
)

_NETWORK_ERRORS = (
    ConnectionError,
    IncompleteRead,
    DataCorruption,
    # A reply that is cut off and did not state its length.
    requests.JSONDecodeError,
    google.auth.exceptions.TransportError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    urllib3.exceptions.ProtocolError,
    urllib3.exceptions.TimeoutError,
    urllib3.exceptions.SSLError,
)
_REQUESTER_PAYS = (
    " To pay for the requests, name a project in the Connection's quota_project_id or, without a Connection, "
    "in the environment variable GOOGLE_CLOUD_QUOTA_PROJECT."
)
_ONCE: dict[str, Any] = {"retry": None, "timeout": TIMEOUT_SECONDS}


class GCSStore(ObjectStore):
    """Reaches ``gs://`` through a Connection, or else with the environment's credentials."""

    def connect(self) -> Session:
        credentials = credentials_for(self.conn_id) if self.conn_id else None
        client = Client(project=None, credentials=credentials)
        for scheme in ("http://", "https://"):
            client._http.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=2 * REQUESTS_AT_ONCE))
        return Session(client, credentials and credentials.token)

    def lacks_credentials(self, error: BaseException) -> bool:
        # A metadata server that does not answer gives either, and neither is marked as retryable.
        kinds = (google.auth.exceptions.RefreshError, google.auth.exceptions.DefaultCredentialsError)
        return isinstance(error, kinds) and not self.is_transient(error)

    def stat(self, url: str) -> FileInfo | None:
        blob = self._described(url)
        return blob and _info(blob)

    def read(self, url: str, start: int = 0, stop: int | None = None, identity: str | None = None) -> bytes:
        def download() -> bytes:
            with suppress(RequestRangeNotSatisfiable):
                # Raw, or an object with Content-Encoding: gzip would be unpacked and the range ignored.
                return self._blob(url).download_as_bytes(
                    start=start if start or stop else None,
                    end=None if stop is None else stop - 1,
                    raw_download=True,
                    if_generation_match=int(identity) if identity else None,
                    **_ONCE,
                )
            return b""

        return b"" if stop is not None and stop <= start else self.request(url, download, needs=url)

    def write(self, url: str, chunks: Iterable[bytes]) -> str:
        parts = in_parts(chunks, CHUNK_BYTES)
        first = next(parts, b"")
        if len(first) < CHUNK_BYTES:
            with in_bucket(url):
                return self.request(url, lambda: self._put(url, first))
        with self.named(url):
            self._upload(url, chain([first], parts))
        stored = self._described(url)
        if stored is None:
            raise NotFoundError(url)
        return str(stored.generation)

    def put_new(self, url: str, data: bytes) -> None:
        self._put(url, data, if_generation_match=0)

    def copy(self, source: FileInfo, url: str) -> None:
        def step(token: str | None) -> str | None:
            condition = {"if_source_generation_match": int(source.identity)}
            return self._blob(url).rewrite(self._blob(source.url), token, **condition, **_ONCE)[0]

        # A large copy takes several requests, each of which goes on from the last.
        name, token = f"{source.url} (to be copied to {url})", None
        while token := self.request(name, partial(step, token), needs=source.url):
            pass

    def delete(self, url: str, identity: str | None = None) -> None:
        with suppress(NotFoundError):
            self.request(
                url,
                lambda: self._blob(url).delete(
                    if_generation_match=int(identity) if identity else None, **_ONCE
                ),
            )

    def content_encoding(self, url: str) -> str:
        blob = self._described(url)
        return (blob and blob.content_encoding) or ""

    def holds(self, file: FileInfo, crc32c: int, written_as: str | None) -> bool:
        blob = self._described(file.url)
        return blob is not None and _info(blob) == file and blob.crc32c == _encoded(crc32c)

    def list_page(
        self, url: str, *, recursive: bool, token: str | None, after: str = ""
    ) -> tuple[list[FileInfo], list[str], str | None]:
        bucket, name = split_url(url)
        listing = self.session.client.list_blobs(
            bucket,
            prefix=name,
            delimiter=None if recursive else "/",
            page_token=token,
            start_offset=name + after if after else None,
            **_ONCE,
        )
        page = next(listing.pages)
        return (
            list(map(_info, page)),
            [f"gs://{bucket}/{name}" for name in page.prefixes],
            listing.next_page_token,
        )

    def is_transient(self, error: BaseException) -> bool:
        if isinstance(error, google.auth.exceptions.RefreshError):
            return bool(error.retryable)
        if _status(error) == 400 and "match calculated" in str(error):
            return True
        return isinstance(error, _NETWORK_ERRORS) or _status(error) in TRANSIENT_STATUSES

    def status_of(self, error: Exception) -> int | None:
        return None if "bucket does not exist" in str(error) else _status(error)

    def describe(self, error: Exception) -> str:
        # Whoever has the URL of a resumable upload can write to it.
        text = re.sub(r"upload_id=[^&\s'\"]+", "upload_id=...", super().describe(error))
        return text + _REQUESTER_PAYS * ("requester pays" in text.lower())

    def _upload(self, url: str, parts: Iterable[bytes]) -> None:
        """Make a resumable upload, with each chunk retried on its own. The client checks its CRC32C."""
        options = {"chunk_size": CHUNK_BYTES, "retry": self.retrying, "timeout": TIMEOUT_SECONDS}
        try:
            with self.request(url, lambda: self._blob(url)).open("wb", **options) as upload:
                for part in parts:
                    upload.write(part)
        except (InvalidResponse, ValueError) as error:
            # The client cannot go on from a lost session, or from a chunk that was kept only in part.
            if isinstance(error, DatasetError) or _status(error) not in (None, 404, 410):
                raise
            raise StorageUnavailableError(f"The upload of {url} broke off: {self.describe(error)}") from None

    def _put(self, url: str, data: bytes, **condition: int) -> str:
        blob = self._blob(url)
        blob.upload_from_string(data, "application/octet-stream", checksum="crc32c", **condition, **_ONCE)
        return str(blob.generation)

    def _described(self, url: str) -> Any:
        def get() -> Any:
            blob = self._blob(url)
            blob.reload(**_ONCE)
            return blob

        with suppress(NotFoundError):
            return self.request(url, get, needs=url) if split_url(url)[1] else None
        return None

    def _blob(self, url: str) -> Any:
        bucket, name = split_url(url)
        return Blob(name, self.session.client.bucket(bucket))


class _Granted(Credentials):
    def __copy__(self) -> "_Granted":
        """Stay whole when impersonating makes a copy, which would lack the handler that refreshes it."""
        return self


def credentials_for(conn_id: str) -> Any:
    """Return Google credentials that ask the Connection again whenever their token is about to expire."""
    request = access.Request("gs", conn_id)
    granted = access.resolve(request)

    def refresh(*args: Any, **kwargs: Any) -> tuple[str | None, Any]:
        fresh = access.resolve(request)
        return fresh.secrets["token"], fresh.expires.replace(tzinfo=None)

    token, expiry = granted.secrets["token"], granted.expires.replace(tzinfo=None)
    if not token:
        return AnonymousCredentials()
    return _Granted(token, expiry=expiry, refresh_handler=refresh, **granted.options)


def _status(error: BaseException) -> int | None:
    if isinstance(error, InvalidResponse):
        return error.response.status_code
    return error.code if isinstance(error, GoogleAPICallError) else None


def _info(blob: Any) -> FileInfo:
    return FileInfo(
        f"gs://{blob.bucket.name}/{blob.name}", blob.size, str(blob.generation), blob.updated.timestamp()
    )


def _encoded(crc32c: int) -> str:
    return base64.b64encode(crc32c.to_bytes(4)).decode()
