"""Real clusters on loopback: Dask's scheduler and workers, and Beam's portable job service."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.loopback import free_port, is_listening, wait_until

_ON_LOOPBACK = """
import socket, sys, threading
import grpc
def server(*args, make=grpc.server, **kwargs):
    made = make(*args, **kwargs)
    bind = made.add_insecure_port
    made.add_insecure_port = lambda address: bind(f"127.0.0.1:{address.rpartition(':')[2]}")
    return made
grpc.server = server
socket.getfqdn = lambda *_: "localhost"
"""
_JOB_SERVICE = """
from apache_beam.runners.portability import local_job_service_main
local_job_service_main.run(["--port", sys.argv[1]])
"""
_WORKER_POOL = """
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
pool = BeamFnExternalWorkerPoolServicer.start(port=int(sys.argv[1]))
threading.Event().wait()
"""


@contextmanager
def _process(folder, *command):
    folder.mkdir(exist_ok=True)
    with (
        (folder / "processes.log").open("a") as log,
        subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def dask_cluster(folder):
    """Yield a client, the Beam options, and the processes of the two workers."""
    from distributed import Client

    dask, port = Path(sys.executable).with_name("dask"), free_port()
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        stack.enter_context(_process(folder, dask, "scheduler", f"--port={port}", *local))
        worker = [dask, "worker", address, "--nthreads=1", "--no-nanny", *local]
        workers = [stack.enter_context(_process(folder, *worker)) for _ in range(2)]
        client = stack.enter_context(Client(address, set_as_default=False, timeout=120))
        client.wait_for_workers(2, 120)
        yield client, {"dask_client_address": address}, workers


@contextmanager
def job_service(folder):
    """Yield the Beam options of a job service and a pool of workers, as Flink and Spark have them."""
    jobs, pool = free_port(), free_port()
    with (
        _process(folder, sys.executable, "-c", _ON_LOOPBACK + _JOB_SERVICE, jobs),
        _process(folder, sys.executable, "-c", _ON_LOOPBACK + _WORKER_POOL, pool),
    ):
        wait_until(lambda: is_listening(jobs) and is_listening(pool), 120)
        yield {
            "job_endpoint": f"127.0.0.1:{jobs}",
            "environment_type": "EXTERNAL",
            "environment_config": f"127.0.0.1:{pool}",
            "sdk_location": "container",
        }
