"""A job on Dataflow, as its API shows it. A triggerer uses this too, so it does not import Beam."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any
from urllib.parse import quote

import msgspec

from airflow_tfrecord.errors import DatasetError, InvalidSpecError, WorkerError
from airflow_tfrecord.storage.store import TRANSIENT_STATUSES

_ENDED = ("DONE", "FAILED", "CANCELLED", "UPDATED", "DRAINED")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TIMEOUT_SECONDS = 60
FIRST_WAIT_SECONDS = 1.0
DEADLINE_SECONDS = 120.0


class DataflowService(msgspec.Struct, frozen=True):
    """
    Where jobs run, and how that is reached. It holds no secret.

    :param impersonated: A service account to act as, after any that delegate to it, with commas between them.
    """

    project: str
    region: str
    endpoint: str | None = None
    conn_id: str | None = None
    no_auth: bool = False
    impersonated: str | None = None

    def credentials(self) -> Any:
        import google.auth
        from google.auth import impersonated_credentials
        from google.auth.credentials import AnonymousCredentials

        from airflow_tfrecord.storage.gcs import credentials_for

        if self.no_auth:
            return AnonymousCredentials()
        own = credentials_for(self.conn_id) if self.conn_id else google.auth.default(_SCOPES)[0]
        if not self.impersonated:
            return own
        *delegates, account = self.impersonated.split(",")
        return impersonated_credentials.Credentials(own, account, _SCOPES, delegates)

    def active_job(self, name: str) -> DataflowJob | None:
        """Find a job by its name, which works only until it ends."""
        request = {"project_id": self.project, "location": self.region, "filter": "ACTIVE"}
        with _errors():
            jobs = _client(self, "Jobs").list_jobs(request, **_patiently())
            return next((DataflowJob(self, job.id) for job in jobs if job.name == name), None)


class DataflowJob(msgspec.Struct, frozen=True):
    """A job that Dataflow has accepted."""

    service: DataflowService
    id: str

    @property
    def url(self) -> str:
        region, job, project = (
            quote(part, "") for part in (self.service.region, self.id, self.service.project)
        )
        return f"https://console.cloud.google.com/dataflow/jobs/{region}/{job}?project={project}"

    def state(self) -> str:
        """Return a state such as ``RUNNING``. A job that Dataflow goes on denying counts as failed."""
        from google.api_core.exceptions import NotFound, RetryError

        with _errors():
            try:
                job = _client(self.service, "Jobs").get_job(self._request(), **_patiently())
            except RetryError as error:
                if isinstance(error.cause, NotFound):
                    return "FAILED"
                raise
        return job.current_state.name.removeprefix("JOB_STATE_")

    def has_ended(self) -> bool:
        return self.state() in _ENDED

    def outcome(self) -> str | None:
        state = self.state()
        if state not in _ENDED:
            return None
        if state == "DONE":
            return ""
        request = self._request(minimum_importance="JOB_MESSAGE_ERROR")
        with _errors():
            messages = islice(
                _client(self.service, "Messages").list_job_messages(request, **_patiently()), 20
            )
            texts = dict.fromkeys(message.message_text for message in messages)
        return "\n".join([*texts, f"The Dataflow job has ended as {state}: {self.url}"])

    def cancel(self) -> None:
        if not self.has_ended():
            request = self._request(job={"requested_state": "JOB_STATE_CANCELLED"})
            with _errors():
                _client(self.service, "Jobs").update_job(request, **_patiently())

    def _request(self, **fields: Any) -> dict[str, Any]:
        return {
            "project_id": self.service.project,
            "location": self.service.region,
            "job_id": self.id,
            **fields,
        }


@cache
def _client(service: DataflowService, kind: str) -> Any:
    from google.cloud import dataflow_v1beta3

    return getattr(dataflow_v1beta3, f"{kind}V1Beta3Client")(
        credentials=service.credentials(),
        client_options={"api_endpoint": service.endpoint},
        transport="rest",
    )


def _patiently() -> dict[str, Any]:
    from google.api_core.retry import Retry

    retry = Retry(
        _may_pass, initial=FIRST_WAIT_SECONDS, maximum=DEADLINE_SECONDS / 6, timeout=DEADLINE_SECONDS
    )
    return {"retry": retry, "timeout": _TIMEOUT_SECONDS}


def _may_pass(error: Exception) -> bool:
    from google.api_core.exceptions import GoogleAPICallError
    from google.auth.exceptions import RefreshError, TransportError

    if isinstance(error, GoogleAPICallError):
        # Dataflow now and then denies a job that is running, above all just after it has started.
        return error.code in (404, *TRANSIENT_STATUSES)
    if isinstance(error, DatasetError):
        return error.retryable
    # Any failed reply of the token service is a RefreshError, a 503 too.
    return isinstance(error, OSError | TransportError | RefreshError)


@contextmanager
def _errors() -> Iterator[None]:
    from google.api_core.exceptions import Forbidden, GoogleAPIError, RetryError, Unauthorized
    from google.auth.exceptions import GoogleAuthError

    try:
        yield
    except (Forbidden, Unauthorized) as error:
        raise InvalidSpecError(f"Dataflow refused a request: {error}") from None
    except (GoogleAuthError, GoogleAPIError, OSError) as error:
        if isinstance(cause := error.cause if isinstance(error, RetryError) else error, GoogleAuthError):
            _client.cache_clear()
            raise WorkerError(
                f"No credentials for Dataflow could be had: {type(cause).__name__}: {cause}"
            ) from None
        raise WorkerError(f"Dataflow did not answer: {type(error).__name__}: {error}") from None
