"""From a Connection or a URL to a database, and from its errors to ones that hold no secret."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from urllib.parse import quote, urlencode

from sqlalchemy import create_engine
from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.pool import NullPool

from airflow_tfrecord.errors import DatasetError, InvalidSpecError, StorageUnavailableError
from airflow_tfrecord.sources.connections import connection_of, is_secret, redacted

# The classes of SQLSTATE that say that the query is wrong: unsupported, bad data, read-only, and syntax.
_WRONG_QUERY = ("0A", "21", "22", "25006", "3F", "42")
# The same in MySQL's numbers, for which not every driver gives a SQLSTATE: names, syntax, rights, read-only.
_WRONG_IN_MYSQL = (1046, 1052, 1054, 1055, 1060, 1064, 1111, 1142, 1143, 1146, 1241, 1242, 1305, 1582, 1792)
# By a Connection's type or a URL's scheme, where SQLGlot has another name.
_DIALECTS = {
    **dict.fromkeys(("google_cloud_platform", "gcpbigquery"), "bigquery"),
    **dict.fromkeys(("postgresql", "cockroachdb"), "postgres"),
    **dict.fromkeys(("mssql", "odbc"), "tsql"),
    "mariadb": "mysql",
    "spark_sql": "spark",
    "hiveserver2": "hive",
}


@dataclass(frozen=True, repr=False)
class Database:
    """
    A way to reach a database.

    :param dialect: Its kind of SQL, as SQLGlot names it.
    :param connect: Opens a DB-API connection, unless that ``is_bigquery_client``.
    :param libpq: For PostgreSQL, the URI for its own client library.
    :param paramstyle: As PEP 249 names it, if the driver's module does not say.
    """

    name: str
    dialect: str
    connect: Callable[[], Any]
    secrets: list[Any]
    libpq: str | None = None
    paramstyle: str = "format"
    is_bigquery_client: bool = False

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        """Say whether another try can help. The driver's own error is left out: it may quote a password."""
        try:
            yield
        except (DatasetError, MemoryError):
            raise
        except Exception as error:
            reason = " ".join(redacted(str(error), self.secrets).partition("Query was:")[0].split())
            if _is_wrong_query(error, self.dialect):
                raise InvalidSpecError(f"{self.name} refuses the query: {reason}") from None
            raise StorageUnavailableError(
                f"{self.name} did not give the query's whole result: {type(error).__name__}: {reason}"
            ) from None


def database_of(conn_id: str | None, url: str | None) -> Database:
    """Return the database of a Connection or else of a URL."""
    return _of_connection(conn_id) if conn_id else _of_url(str(url))


def driver_of(connection: Any) -> Any:
    """Return the DB-API module that a connection comes from, if it can be found."""
    for cls in type(connection).__mro__:
        names = cls.__module__.split(".")
        for module in (sys.modules.get(".".join(names[:count])) for count in range(1, len(names) + 1)):
            if hasattr(module, "paramstyle"):
                return module
    return None


def _of_connection(conn_id: str) -> Database:
    name, connection = f'The database of the Connection "{conn_id}"', connection_of(conn_id)
    dialect = _DIALECTS.get(connection.conn_type, connection.conn_type)
    try:
        hook = _hook_of(connection, conn_id, dialect)
    except Exception as error:
        raise InvalidSpecError(
            f'The Connection "{conn_id}" has no hook ({type(error).__name__}). Install the Airflow provider '
            f'for its type, "{connection.conn_type}".'
        ) from None
    if not hasattr(hook, "get_records"):
        raise InvalidSpecError(
            f'The Connection "{conn_id}" is of type "{connection.conn_type}", which has no SQL hook.'
        )
    secrets = [connection.password, *(v for k, v in connection.extra_dejson.items() if is_secret(k))]
    if dialect == "bigquery":

        def client() -> Any:
            return hook.get_client(project_id=hook.project_id, location=hook.location)

        return Database(name, dialect, client, secrets, is_bigquery_client=True)
    # Redshift speaks PostgreSQL's protocol, but has no COPY that sends rows to a client.
    dialect = "redshift" if connection.extra_dejson.get("redshift") else dialect
    if connection.conn_type != "postgres" or dialect == "redshift":
        style = "qmark" if getattr(hook, "placeholder", None) == "?" else "format"
        return Database(name, dialect, hook.get_conn, secrets, paramstyle=style)
    # The hook's own URL lacks the extras, such as sslmode, that its connections have.
    extras = {k: v for k, v in connection.extra_dejson.items() if k not in hook.ignored_extra_options}
    url = hook.sqlalchemy_url
    return Database(name, dialect, hook.get_conn, [*secrets, url.password], _libpq_uri(url, extras))


def _hook_of(connection: Any, conn_id: str, dialect: str) -> Any:
    """Two types of Connection serve many services, and their own hook is not the one for SQL."""
    if dialect == "bigquery":
        module = import_module("airflow.providers.google.cloud.hooks.bigquery")
        return module.BigQueryHook(gcp_conn_id=conn_id, use_legacy_sql=False)
    if dialect == "databricks":
        return import_module("airflow.providers.databricks.hooks.databricks_sql").DatabricksSqlHook(conn_id)
    return connection.get_hook()


def _of_url(text: str) -> Database:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InvalidSpecError(
            'url must be a SQLAlchemy URL, such as "postgresql://user@host/shop".'
        ) from None
    if "@" in (url.host or ""):
        raise InvalidSpecError("The url has an @ in its user or its password. Write that as %40.")
    name = f"The {url.get_backend_name()} database"
    secrets = [url.password, *(value for key, value in url.query.items() if is_secret(key))]
    dialect = _DIALECTS.get(url.get_backend_name(), url.get_backend_name())
    if url.get_backend_name() in ("postgresql", "postgres"):
        return Database(name, dialect, list, secrets, _libpq_uri(url, {}))
    try:
        engine = create_engine(url, poolclass=NullPool)
    except (ArgumentError, ImportError) as error:
        raise InvalidSpecError(
            f"{name} needs a SQLAlchemy dialect and a driver: {redacted(str(error), secrets)}"
        ) from None

    def connect() -> Any:
        pooled = engine.raw_connection()
        pooled.detach()
        return pooled.dbapi_connection

    return Database(name, dialect, connect, secrets, paramstyle=engine.dialect.paramstyle)


def _libpq_uri(url: URL, extras: dict[str, Any]) -> str:
    given = {
        "host": url.host,
        "port": url.port,
        "dbname": url.database,
        "user": url.username,
        "password": url.password,
    }
    # Without keepalives, a connection that was cut without a word would be waited on for hours.
    defaults = {"application_name": "airflow-tfrecord", "connect_timeout": 60, "keepalives_idle": 60}
    options = {**defaults, **{k: v for k, v in given.items() if v}, **url.query, **extras}
    return f"postgresql://?{urlencode(options, quote_via=quote)}"


def _is_wrong_query(error: Exception, dialect: str) -> bool:
    if dialect == "mysql" and error.args and error.args[0] in _WRONG_IN_MYSQL:
        return True
    if dialect == "bigquery" and isinstance(code := getattr(error, "code", None), int):
        return code in (400, 404)
    if state := getattr(error, "sqlstate", None):
        return str(state).startswith(_WRONG_QUERY)
    if hasattr(error, "sqlite_errorname"):
        return error.sqlite_errorname == "SQLITE_ERROR"
    return type(error).__name__ in ("ProgrammingError", "DataError", "NotSupportedError") and not hasattr(
        error, "status_code"
    )
