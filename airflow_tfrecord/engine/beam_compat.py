"""
All that rests on parts of Beam that are not public. Importing this does not import Beam.

``tests/engine/test_beam_compat.py`` has a test for each, and ``pyproject.toml`` holds Beam at the minor
version that those have passed on.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Beam's connectors import these if they can, and do without them if not. They are half of Beam's import.
CONNECTOR_LIBRARIES = (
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


def listen_on_loopback() -> None:
    """Rebind the runner's servers, which take no password. Beam has no option for their address."""
    import grpc

    make_server = grpc.server

    def loopback_server(*args: Any, **kwargs: Any) -> Any:
        server = make_server(*args, **kwargs)
        add_port = server.add_insecure_port
        server.add_insecure_port = lambda address: add_port(f"127.0.0.1:{address.rpartition(':')[2]}")
        return server

    grpc.server = loopback_server


def start_workers_with(wake: Callable[[str, str], None]) -> None:
    """Have the mode ``multi_processing`` call ``wake(address, worker_id)`` instead of starting a process."""
    from apache_beam.portability import python_urns
    from apache_beam.runners.portability.fn_api_runner.worker_handlers import GrpcWorkerHandler, WorkerHandler

    class ForkedWorkerHandler(GrpcWorkerHandler):
        def __init__(self, command: bytes, state: Any, provision_info: Any, grpc_server: Any) -> None:
            super().__init__(state, provision_info, grpc_server)

        def host_from_worker(self) -> str:
            return "127.0.0.1"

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
