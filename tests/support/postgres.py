import glob
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.loopback import free_port


@contextmanager
def running_postgres():
    """Start a PostgreSQL server on loopback, and yield its URL. Only the user guarded needs a password."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    # It refuses to run as root.
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [
                os.path.join(os.path.dirname(initdb), program),
                "--pgdata",
                f"{folder}/data",
                *arguments,
            ]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=airflow", "--auth=trust", "--encoding=UTF8", "--no-locale")
        rules = Path(folder, "data/pg_hba.conf")
        rules.write_text(f"host all guarded 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        run(
            "pg_ctl",
            "start",
            "--wait",
            "--log",
            f"{folder}/log",
            "-o",
            f"-h 127.0.0.1 -p {port} -k {folder} -F",
        )
        try:
            yield f"postgresql+psycopg2://airflow@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as url:
        yield url
