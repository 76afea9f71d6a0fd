"""From an Airflow Connection to short-lived credentials, through the Google and Amazon providers' hooks."""

import threading
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow_tfrecord.errors import (
    DatasetError,
    InvalidSpecError,
    StorageUnavailableError,
    UnknownConnectionError,
)
from airflow_tfrecord.provider import sdk
from airflow_tfrecord.sources.connections import look_up_with
from airflow_tfrecord.storage.access import Access, Request, resolve_with

# For credentials that do not say when they expire. botocore asks again 15 minutes before that.
_LIFETIME = timedelta(minutes=20)
_EXTRAS = {"gs": "google", "s3": "amazon"}
# A task's channel to Airflow carries one request at a time.
_lock = threading.RLock()
_found: set[str] = set()
# What each Connection last said, and the session that was made of that.
_amazon_sessions: dict[str, tuple[object, Any, dict[str, Any]]] = {}


def use_connections() -> None:
    """Let this process's sources and storage, and its workers' storage, use Airflow's Connections."""
    resolve_with(_resolve)
    look_up_with(_connection)


def _connection(conn_id: str) -> Any:
    try:
        with _lock:
            connection = sdk.BaseHook.get_connection(conn_id)
    except sdk.AirflowNotFoundException:
        raise _not_found(conn_id) from None
    _found.add(conn_id)
    return connection


def _not_found(conn_id: str) -> DatasetError:
    if conn_id in _found:
        return StorageUnavailableError(f'The Connection "{conn_id}" was there, but cannot be looked up now.')
    return UnknownConnectionError(
        f'The Connection "{conn_id}" is not defined, or Airflow could not reach the place where it is kept.'
    )


def _resolve(request: Request) -> Access:
    """Return credentials that are good for a while. A key file never leaves the task's process."""
    try:
        with _lock:
            return _google(request.conn_id) if request.scheme == "gs" else _amazon(request.conn_id)
    except ImportError:
        raise InvalidSpecError(
            f'A Connection for {request.scheme}:// needs this package\'s extra "{_EXTRAS[request.scheme]}".'
        ) from None
    except sdk.AirflowNotFoundException:
        raise _not_found(request.conn_id) from None
    except DatasetError:
        raise
    except Exception as error:
        raise StorageUnavailableError(
            f'The Connection "{request.conn_id}" gave no credentials: {type(error).__name__}: {error}'
        ) from None


def _google(conn_id: str) -> Access:
    from airflow.providers.google.common.hooks.base_google import GoogleBaseHook
    from google.auth.credentials import AnonymousCredentials
    from google.auth.transport.requests import Request as Transport

    credentials = GoogleBaseHook(gcp_conn_id=conn_id).get_credentials()
    _found.add(conn_id)
    if not isinstance(credentials, AnonymousCredentials):
        credentials.refresh(Transport())
    expires = credentials.expiry.replace(tzinfo=UTC) if credentials.expiry else datetime.now(UTC) + _LIFETIME
    return Access(expires, {"token": credentials.token}, {"quota_project_id": credentials.quota_project_id})


def _amazon(conn_id: str) -> Access:
    # The hook would fall back on the environment's credentials if the Connection did not exist.
    connection = _connection(conn_id)
    said = (connection.login, connection.password, connection.extra)
    # Only credentials that renew themselves are kept, as each new session would assume its role again.
    known, credentials, options = _amazon_sessions.pop(conn_id, (None, None, {}))
    if known != said:
        credentials, options = _amazon_session(connection)
    expires = datetime.now(UTC) + _LIFETIME
    if not hasattr(credentials, "get_frozen_credentials"):
        return Access(expires, {} if credentials else {"access_key": None}, options)
    # The hook's own get_credentials() freezes them once. These refresh themselves, as an assumed role must.
    frozen = credentials.get_frozen_credentials()
    if hasattr(credentials, "refresh_needed"):
        _amazon_sessions[conn_id] = said, credentials, options
        minutes = range(_LIFETIME.seconds // 60, 0, -1)
        left = next((count for count in minutes if not credentials.refresh_needed(60 * count)), 0)
        expires -= _LIFETIME - timedelta(minutes=left)
    return Access(
        expires,
        {"access_key": frozen.access_key, "secret_key": frozen.secret_key, "token": frozen.token},
        options,
    )


def _amazon_session(connection: Any) -> tuple[Any, dict[str, Any]]:
    """Return the credentials, which may be none or botocore's mark of a public bucket, and the options."""
    import botocore
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook
    from botocore.config import Config

    class Hook(S3Hook):
        @classmethod
        def get_connection(cls, conn_id: str) -> Any:
            """Spare a second look-up, whose failure the hook would pass over."""
            return connection

    hook = Hook(aws_conn_id=connection.conn_id)
    config = hook.config
    # botocore's marker for a public bucket cannot be pickled, so it travels as "no credentials".
    is_unsigned = config.signature_version is botocore.UNSIGNED
    config = config.merge(Config(signature_version=None)) if is_unsigned else config
    options = {
        "region_name": hook.region_name,
        "endpoint_url": hook.conn_config.get_service_endpoint_url("s3"),
        "verify": hook.verify,
        "config": config,
    }
    if is_unsigned:
        return botocore.UNSIGNED, options
    return hook.get_session(region_name=hook.region_name).get_credentials(), options
