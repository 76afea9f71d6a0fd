"""
How a store gets credentials for a Connection.

Only a Connection's id is ever stored or sent through Beam. The task resolves it to short-lived credentials,
and a worker asks the task for those over a private socket, again whenever they are about to expire.
A cluster's workers cannot reach the task, and use the credentials of their own environment.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from airflow_tfrecord.errors import InvalidSpecError


class Request(NamedTuple):
    """Asks for access to a kind of store, ``gs`` or ``s3``, through a Connection."""

    scheme: str
    conn_id: str


@dataclass(frozen=True)
class Access:
    """Credentials, good until ``expires``, and the ``options`` for the store's client."""

    expires: datetime
    secrets: dict[str, str | None] = field(repr=False)
    options: dict[str, Any] = field(repr=False)


def _without_airflow(request: Request) -> Access:
    raise InvalidSpecError(
        f'The Connection "{request.conn_id}" can be used only in an Airflow task. '
        "Leave conn_id out to use the environment's credentials."
    )


_resolver: Callable[[Request], Access] = _without_airflow


def resolve_with(resolver: Callable[[Request], Access]) -> None:
    """Set how this process resolves Connections."""
    global _resolver
    _resolver = resolver


def _on_cluster(request: Request) -> Access:
    return _without_airflow(request)


def use_own_credentials() -> None:
    """Pass over Connections in this process, unless it can resolve them."""
    if _resolver is _without_airflow:
        resolve_with(_on_cluster)


def usable(conn_id: str | None) -> str | None:
    """Return the Connection to use in this process in place of the given one."""
    return None if _resolver is _on_cluster else conn_id


def resolve(request: Request) -> Access:
    """Return fresh credentials."""
    return _resolver(request)
