"""Amazon S3, and the stores that speak its protocol. An identity is an object's ETag."""

import base64
import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError, StorageError
from airflow_tfrecord.storage import access
from airflow_tfrecord.storage.object_store import (
    TIMEOUT_SECONDS,
    ObjectStore,
    Session,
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

try:
    import boto3
    import botocore.session
    import urllib3
    from botocore import exceptions
    from botocore.config import Config
    from botocore.credentials import CredentialProvider, CredentialResolver, RefreshableCredentials
    from botocore.parsers import ResponseParserError
except ImportError:
    raise InvalidSpecError('s3:// needs boto3. Install this package with the extra "s3".') from None

# S3 takes 10,000 parts, so each thousand of them is twice as large as the last.
_PARTS_OF_ONE_SIZE = 1000
# One request copies at most 5 GB.
COPY_PART_BYTES = 1 << 30
_TRANSIENT_CODES = ("SlowDown", "RequestTimeout", "BadDigest", "InternalError", "ConditionalRequestConflict")
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    urllib3.exceptions.SSLError,
    # A reply that is cut off and did not state its length.
    ResponseParserError,
)
_CREDENTIAL_ERRORS = (
    exceptions.NoCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.MetadataRetrievalError,
    exceptions.TokenRetrievalError,
)
# The reply to a HEAD request has no body, and so only its status for a code.
_EXPIRED_CODES = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired", "400")
_PUBLIC = "public"
# S3 gives no other answer than it does to any request that is forbidden.
_REQUESTER_PAYS = ". If the bucket is requester-pays, set AWS_REQUEST_PAYER=requester to agree to that."


class _Granted(CredentialProvider):
    """A Connection's credentials, which it is asked for again before they expire."""

    METHOD = "airflow"

    def __init__(self, request: access.Request, first: access.Access) -> None:
        self._request, self._first = request, first

    def load(self) -> Any:
        def described(granted: access.Access) -> dict[str, Any]:
            if not granted.secrets.get("access_key"):
                raise exceptions.NoCredentialsError
            return {**granted.secrets, "expiry_time": granted.expires.isoformat()}

        return RefreshableCredentials.create_from_metadata(
            described(self._first), lambda: described(access.resolve(self._request)), self.METHOD
        )


class S3Store(ObjectStore):
    """Reaches ``s3://`` through a Connection, or else with the environment's credentials."""

    _is_keyless = False

    def connect(self) -> Session:
        session, options = botocore.session.get_session(), {}
        own = Config(
            retries={"total_max_attempts": 1, "mode": "standard"},
            read_timeout=TIMEOUT_SECONDS,
            max_pool_connections=2 * REQUESTS_AT_ONCE,
            # Content-MD5 is the checksum that every store of this kind knows.
            request_checksum_calculation="when_required",
        )
        if self.conn_id is None:
            found = session.get_credentials()
            key = found and _key_of(found.get_frozen_credentials())
        else:
            request = access.Request("s3", self.conn_id)
            granted = access.resolve(request)
            options, key = dict(granted.options), granted.secrets.get("access_key", _PUBLIC)
            if granted.secrets.get("access_key"):
                key = _key_of(granted.secrets.values())
                session.register_component(
                    "credential_provider", CredentialResolver([_Granted(request, granted)])
                )
            else:
                own = own.merge(Config(signature_version=botocore.UNSIGNED))
        self._is_keyless = key is None
        config = (options.pop("config", None) or Config()).merge(own)
        client = boto3.Session(botocore_session=session).client("s3", config=config, **options)
        client.meta.events.register("before-call.s3", lambda params, **_: params["headers"].update(_payer()))
        return Session(client, key)

    def lacks_credentials(self, error: BaseException) -> bool:
        # A Connection that finds no key is tried without one, which does for a public bucket.
        if isinstance(error, exceptions.ClientError):
            return self._is_keyless and self.status_of(error) == 403
        return isinstance(error, _CREDENTIAL_ERRORS)

    def is_refusal(self, error: Exception) -> bool:
        return super().is_refusal(error) or (
            isinstance(error, exceptions.ClientError) and _code(error) in _EXPIRED_CODES
        )

    def stat(self, url: str) -> FileInfo | None:
        with suppress(NotFoundError):
            if split_url(url)[1]:
                found = self._call("head_object", url, needs=url)
                return FileInfo(url, found["ContentLength"], found["ETag"], found["LastModified"].timestamp())
        return None

    def read(self, url: str, start: int = 0, stop: int | None = None, identity: str | None = None) -> bytes:
        options = {"IfMatch": identity} if identity else {}
        if start or stop is not None:
            options["Range"] = f"bytes={start}-{'' if stop is None else stop - 1}"

        def download() -> bytes:
            try:
                return self.session.client.get_object(**_address(url), **options)["Body"].read()
            except exceptions.ClientError as error:
                if self.status_of(error) != 416:
                    raise
                return b""

        return b"" if stop is not None and stop <= start else self.request(url, download, needs=url)

    def write(self, url: str, chunks: Iterable[bytes]) -> str:
        parts = in_parts(chunks, CHUNK_BYTES, double_every=_PARTS_OF_ONE_SIZE)
        first = next(parts, b"")
        if len(first) < CHUNK_BYTES:
            return self._call("put_object", url, **_body(first))["ETag"]
        uploads = (partial(self._upload_part, url, part) for part in chain([first], parts))
        return self._assemble(url, uploads)

    def put_new(self, url: str, data: bytes) -> None:
        self.session.client.put_object(**_address(url), **_body(data), IfNoneMatch="*")

    def copy(self, source: FileInfo, url: str) -> None:
        def copy(operation: str, **more: Any) -> Any:
            origin = {"CopySource": _address(source.url), "CopySourceIfMatch": source.identity}
            return self._call(operation, url, needs=source.url, **origin, **more)

        def copy_part(start: int, **part: Any) -> str:
            span = f"bytes={start}-{min(source.size, start + COPY_PART_BYTES) - 1}"
            return copy("upload_part_copy", **part, CopySourceRange=span)["CopyPartResult"]["ETag"]

        try:
            if source.size <= COPY_PART_BYTES:
                copy("copy_object")
            else:
                self._assemble(url, (partial(copy_part, at) for at in range(0, source.size, COPY_PART_BYTES)))
        except NotFoundError:
            raise NotFoundError(source.url) from None

    def delete(self, url: str, identity: str | None = None) -> None:
        with suppress(NotFoundError):
            self._call("delete_object", url, **({"IfMatch": identity} if identity else {}))

    def content_encoding(self, url: str) -> str:
        return self._call("head_object", url, needs=url).get("ContentEncoding", "")

    def holds(self, file: FileInfo, crc32c: int, written_as: str | None) -> bool:
        # S3 checked each part against its MD5 as it came, and an object never changes under one ETag.
        return file.identity == written_as or super().holds(file, crc32c, written_as)

    def list_page(
        self, url: str, *, recursive: bool, token: str | None, after: str = ""
    ) -> tuple[list[FileInfo], list[str], str | None]:
        bucket, name = split_url(url)
        options = ({} if recursive else {"Delimiter": "/"}) | ({"ContinuationToken": token} if token else {})
        options |= {"StartAfter": name + after} if after and not token else {}
        page = self.session.client.list_objects_v2(Bucket=bucket, Prefix=name, **options)
        return (
            [
                FileInfo(
                    f"s3://{bucket}/{item['Key']}",
                    item["Size"],
                    item["ETag"],
                    item["LastModified"].timestamp(),
                )
                for item in page.get("Contents", [])
            ],
            [f"s3://{bucket}/{item['Prefix']}" for item in page.get("CommonPrefixes", [])],
            page.get("NextContinuationToken"),
        )

    def is_transient(self, error: BaseException) -> bool:
        if isinstance(error, exceptions.ClientError):
            return _code(error) in _TRANSIENT_CODES or self.status_of(error) in TRANSIENT_STATUSES
        return isinstance(error, _NETWORK_ERRORS)

    def status_of(self, error: Exception) -> int | None:
        if not isinstance(error, exceptions.ClientError) or _code(error) == "NoSuchBucket":
            return None
        return error.response["ResponseMetadata"]["HTTPStatusCode"]

    def describe(self, error: Exception) -> str:
        is_unexplained = self.status_of(error) == 403 and _code(error) in ("AccessDenied", "403")
        return super().describe(error) + _REQUESTER_PAYS * (is_unexplained and not _payer())

    def _upload_part(self, url: str, data: bytes, **part: Any) -> str:
        return self._call("upload_part", url, **part, **_body(data))["ETag"]

    def _assemble(self, url: str, uploads: Iterable[Callable[..., str]]) -> str:
        """Make an object of parts. Until the last request, nothing is visible."""
        upload = {"UploadId": self._call("create_multipart_upload", url)["UploadId"]}
        try:
            parts = [
                {"PartNumber": number, "ETag": send(PartNumber=number, **upload)}
                for number, send in enumerate(uploads, 1)
            ]
            try:
                return self._call(
                    "complete_multipart_upload", url, **upload, MultipartUpload={"Parts": parts}
                )["ETag"]
            except NotFoundError:
                # If the reply was lost, the repeated request finds the upload gone and the object in place.
                stored = self.stat(url)
                if stored and stored.identity == _multipart_etag([str(part["ETag"]) for part in parts]):
                    return stored.identity
                raise
        except BaseException:
            with suppress(StorageError), self.named(url):
                self.session.client.abort_multipart_upload(**_address(url), **upload)
            raise

    def _call(self, operation: str, url: str, *, needs: str | None = None, **options: Any) -> Any:
        def call() -> Any:
            return getattr(self.session.client, operation)(**_address(url), **options)

        return self.request(url, call, needs=needs)


def _key_of(secrets: Iterable[str | None]) -> str:
    """Tell credentials apart by all their parts, as some stores give a key a new secret under its old id."""
    return hashlib.sha256(repr(list(secrets)).encode()).hexdigest()


def _payer() -> dict[str, str]:
    """Return the header with which the user agrees to pay, if they do. The variable is that of GDAL."""
    return {"x-amz-request-payer": "requester"} if os.environ.get("AWS_REQUEST_PAYER") == "requester" else {}


def _address(url: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), split_url(url), strict=True))


def _body(data: bytes) -> dict[str, Any]:
    return {
        "Body": data,
        "ContentMD5": base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode(),
    }


def _code(error: Any) -> str | None:
    return error.response.get("Error", {}).get("Code")


def _multipart_etag(parts: list[str]) -> str:
    digests = b"".join(bytes.fromhex(etag.strip('"')) for etag in parts)
    return f'"{hashlib.md5(digests, usedforsecurity=False).hexdigest()}-{len(parts)}"'
