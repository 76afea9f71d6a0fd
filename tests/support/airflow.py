"""A real Airflow on loopback: API server, DAG processor, and scheduler, by default with LocalExecutor."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.support.loopback import free_port, is_listening, wait_until

BIN = Path(sys.executable).parent
ENDED = ("success", "failed")
# What the shared Airflow's Connections hold.
SECRETS = {
    "gs": "google-access-token-1",
    "s3": "AKIAKEYOFTHECONNECTION",
    "s3 secret": "amazon-secret-key-2",
    "warehouse": "warehouse-password-3",
}


class Airflow:
    def __init__(self, home, port, scheduler, start):
        self.home, self.scheduler, self._start = home, scheduler, start
        self._client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        self.url = f"http://127.0.0.1:{port}"
        token = self._client.post("/auth/token", json={"username": "admin", "password": "admin"}).json()
        self._client.headers["Authorization"] = f"Bearer {token['access_token']}"

    def call(self, method, path, **body):
        response = self._client.request(method, f"/api/v2/{path}", json=body or None)
        assert response.is_success, response.text
        return response.json()

    def command(self, *arguments):
        assert self._start(*arguments).wait() == 0, (self.home / f"{arguments[0]}.log").read_text()

    def runs_of(self, dag_id):
        runs = self.call("GET", f"dags/{dag_id}/dagRuns?order_by=id")["dag_runs"]
        return [DagRun(self, dag_id, run["dag_run_id"]) for run in runs]

    def trigger(self, dag_id, **conf):
        """Start a manual run, which has no logical date."""
        wait_until(lambda: self._client.get(f"/api/v2/dags/{dag_id}").is_success, 120)
        run_id = f"run-{secrets.token_hex(4)}"
        self.call("POST", f"dags/{dag_id}/dagRuns", dag_run_id=run_id, logical_date=None, conf=conf)
        return DagRun(self, dag_id, run_id)


class DagRun:
    def __init__(self, airflow, dag_id, run_id):
        self._airflow, self._dag_id, self._run_id = airflow, dag_id, run_id
        self.url = f"{airflow.url}/dags/{dag_id}/runs/{run_id}"
        self._path = f"dags/{dag_id}/dagRuns/{run_id}"

    def wait(self):
        """Wait for the run to end, and return its state."""

        def state():
            found = self._airflow.call("GET", self._path)["state"]
            return found if found in ENDED else None

        return wait_until(state, 400, every=0.5)

    def task(self, task_id):
        return self._airflow.call("GET", f"{self._path}/taskInstances/{task_id}")

    def xcom(self, task_id):
        return self._airflow.call("GET", f"{self._path}/taskInstances/{task_id}/xcomEntries/return_value")[
            "value"
        ]

    def links(self, task_id):
        return self._airflow.call("GET", f"{self._path}/taskInstances/{task_id}/links")["extra_links"]

    def log(self, task_id="*"):
        logs = self._airflow.home.glob(
            f"logs/dag_id={self._dag_id}/run_id={self._run_id}/task_id={task_id}/*.log"
        )
        return "".join(path.read_text() for path in sorted(logs))

    def process(self, task_id):
        """Return the process of a running task, which is one of our scheduler's."""
        pid = wait_until(lambda: self.task(task_id)["pid"], 120, every=0.5)
        return next(p for p in self._airflow.scheduler.children(recursive=True) if p.pid == pid)

    def mark_failed(self, task_id):
        self._airflow.call("PATCH", f"{self._path}/taskInstances/{task_id}", new_state="failed")

    def clear(self, task_id, downstream=False):
        body = {"dag_run_id": self._run_id, "task_ids": [task_id], "include_downstream": downstream}
        self._airflow.call(
            "POST", f"dags/{self._dag_id}/clearTaskInstances", dry_run=False, only_failed=False, **body
        )


@contextmanager
def running_airflow(home, dags, environment, *services, programs=BIN, first=()):
    port = free_port()
    settings = {
        "CORE__DAGS_FOLDER": dags,
        "CORE__LOAD_EXAMPLES": False,
        "CORE__EXECUTOR": "LocalExecutor",
        "CORE__PARALLELISM": 3,
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer,nobody:",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": home / "passwords.json",
        "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "API__BASE_URL": f"http://127.0.0.1:{port}",
        "API_AUTH__JWT_SECRET": secrets.token_hex(32),
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,
        "WORKERS__MIN_HEARTBEAT_INTERVAL": 1,
        "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.5,
    }
    env = os.environ | {f"AIRFLOW__{name}": str(value) for name, value in settings.items()} | environment
    env |= {"AIRFLOW_HOME": str(home), "PATH": f"{programs}:{env['PATH']}"}
    (home / "passwords.json").write_text(json.dumps({name: name for name in ("admin", "viewer", "nobody")}))
    processes = []

    def start(*arguments):
        with (home / f"{arguments[0]}.log").open("w") as log:
            command = [programs / "airflow", *arguments]
            processes.append(psutil.Popen(command, env=env, cwd=home, stdout=log, stderr=subprocess.STDOUT))
        return processes[-1]

    try:
        for command in ("db migrate", *first):
            assert start(*command.split()).wait() == 0, command
        start("api-server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1")
        start("dag-processor")
        # Tasks cannot start before the API server answers.
        wait_until(lambda: is_listening(port), 180)
        for service in services:
            start(*service.split(), "--skip-serve-logs")
        yield Airflow(home, port, start("scheduler", "--skip-serve-logs"), start)
    finally:
        for process in filter(psutil.Process.is_running, processes):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
