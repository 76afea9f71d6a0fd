"""The libraries that only one source needs."""

from importlib.util import find_spec

from airflow_tfrecord.errors import InvalidSpecError


def require_extra(extra: str, module: str, what: str) -> None:
    """Refuse to go on without the ``module`` that an extra installs."""
    if find_spec(module) is None:
        raise InvalidSpecError(f'{what} needs this package\'s extra "{extra}", which installs {module}.')
