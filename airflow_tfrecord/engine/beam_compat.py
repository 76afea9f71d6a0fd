"""
All that rests on parts of Beam that are not public. Importing this does not import Beam.

``tests/engine/test_beam_compat.py`` has a test for each, and ``pyproject.toml`` holds Beam at the minor
version that those have passed on.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any
from urllib.parse import quote

# Beam's connectors import these if they can, and do without them if not. They are half of Beam's import.
CONNECTOR_LIBRARIES = (
    "apache_beam.io.gcp.bigquery",
    "azure",
    "boto3",
    "bson",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "hdfs",
    "pymongo",
    "redis",
)


def listen_in(folder: str) -> None:
    """Put the runner's servers, which take no password, on Unix sockets. Beam has no option for it."""
    import grpc

    make_server, numbers = grpc.server, count(1)

    def private_server(*args: Any, **kwargs: Any) -> Any:
        server = make_server(*args, **kwargs)
        bind = server.add_insecure_port

        def add_socket(address: str) -> int:
            bind(f"{_host_in(folder)}:{(number := next(numbers))}")
            return number

        server.add_insecure_port = add_socket
        return server

    grpc.server = private_server


def _host_in(folder: str) -> str:
    """Beam puts a colon and the port after it, which become part of the socket's name."""
    return f"unix:{quote(folder)}/port"


def start_workers_with(wake: Callable[[str, str], None], folder: str) -> None:
    """Have the mode ``multi_processing`` call ``wake(address, worker_id)`` instead of starting a process."""
    from apache_beam.portability import python_urns
    from apache_beam.runners.portability.fn_api_runner.worker_handlers import GrpcWorkerHandler, WorkerHandler

    class ForkedWorkerHandler(GrpcWorkerHandler):
        def __init__(self, command: bytes, state: Any, provision_info: Any, grpc_server: Any) -> None:
            super().__init__(state, provision_info, grpc_server)

        def host_from_worker(self) -> str:
            return _host_in(folder)

        def start_worker(self) -> None:
            wake(self.control_address, self.worker_id)

        def stop_worker(self) -> None:
            """Leave it running for the next job."""

    WorkerHandler.register_environment(python_urns.SUBPROCESS_SDK, bytes)(ForkedWorkerHandler)


def serve_runner(address: str, worker_id: str) -> None:
    """Be a worker of the runner at this address, until its job ends."""
    from apache_beam.runners.worker.sdk_worker import SdkHarness

    SdkHarness(address, worker_id=worker_id).run()


def vendored_cloudpickle() -> Any:
    """Return Beam's own copy of cloudpickle, which has its own list of the modules to pickle by value."""
    from apache_beam.internal.cloudpickle import cloudpickle

    return cloudpickle


@contextmanager
def submitting_with(credentials: Any) -> Iterator[None]:
    """Have Beam submit to Dataflow with these credentials. Its only public way is a key file on disk."""
    from apache_beam.internal.gcp import auth

    cache = auth._Credentials
    before = cache._credentials, cache._credentials_init
    cache._credentials, cache._credentials_init = auth._ApitoolsCredentialsAdapter(credentials), True
    try:
        yield
    finally:
        cache._credentials, cache._credentials_init = before
