"""No process outlives its launcher, and a dead worker is noticed."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.engine import progress
from airflow_tfrecord.engine.engine import Engine, Job
from airflow_tfrecord.engine.local import supervisor
from airflow_tfrecord.engine.reporting import Advanced
from airflow_tfrecord.errors import InvalidSpecError, WorkerError
from tests.support.loopback import wait_until
from tests.support.processes import is_running

# Each call starts a process of its own, and never ends.
STUCK = """
import logging, os, pathlib, subprocess, time
from airflow_tfrecord import DatasetSpec, build, sources

def stuck(part):
    subprocess.Popen(["sleep", "600"])
    pathlib.Path(f"{os.getpid()}.started").touch()
    time.sleep(600)
    yield part, {"x": 1}

logging.basicConfig(level=logging.INFO)
splits = {"train": sources.Generator(stuck, args=[0, 1])}
build(DatasetSpec(name="stuck", version="1.0.0", data_dir="data", splits=splits, workers=2))
"""


@pytest.fixture
def stuck(tmp_path):
    """A build whose two workers are busy, and all of the processes below it."""

    def allow_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [sys.executable, "-c", STUCK]
    launcher = psutil.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=allow_ctrl_c)
    family = []
    try:
        wait_until(lambda: len(list(tmp_path.glob("*.started"))) == 2)
        family = launcher.children(recursive=True)
        assert len(family) == 5
        yield launcher, family
    finally:
        for process in filter(is_running, [launcher, *family]):
            process.kill()


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_signal_to_the_launcher_leaves_no_process(stuck, sent):
    launcher, family = stuck
    launcher.send_signal(sent)
    launcher.wait(20)
    wait_until(lambda: not any(map(is_running, family)), 20)


@pytest.mark.parametrize("victim", ["worker", "runner"])
def test_killed_worker_or_runner_fails_the_build_instead_of_hanging_it(stuck, victim):
    launcher, family = stuck
    [runner] = launcher.children()
    (runner.children()[0] if victim == "worker" else runner).kill()
    assert launcher.wait(20) == 1
    assert ("was killed by SIGKILL" if victim == "worker" else "has ended") in launcher.stderr.read()
    wait_until(lambda: not any(map(is_running, family)), 20)


def test_runner_listens_only_in_a_private_folder_that_ends_with_the_build(stuck):
    launcher, family = stuck
    assert [each for process in family for each in process.net_connections("inet")] == []
    paths = {each.laddr for process in family for each in process.net_connections("unix") if each.laddr}
    [folder] = {Path(path).parent for path in paths}
    assert folder.stat().st_mode & 0o777 == 0o700
    launcher.send_signal(signal.SIGINT)
    launcher.wait(20)
    assert not folder.exists()


def test_kill_ends_the_running_job_and_refuses_the_next(tmp_path):
    def work(item):
        (tmp_path / "started").touch()
        threading.Event().wait()

    job = Job("Waiting", work, [0], [None])
    with Engine() as engine:
        threading.Thread(target=lambda: (wait_until((tmp_path / "started").exists), engine.kill())).start()
        for _ in range(2):
            with pytest.raises(WorkerError):
                engine.run(job)


def test_small_input_starts_no_process(project, monkeypatch):
    monkeypatch.delattr(supervisor.ChildProcess, "__init__")
    assert project.rows(project.csv("x\n1\n")) == [{"x": 1}]


def test_what_a_function_prints_goes_to_the_log(project, caplog, capfd):
    def examples():
        print("from the worker")
        yield 0, {"x": 1}

    caplog.set_level("INFO", "airflow_tfrecord")
    project.build(sources.Generator(examples))
    assert "from the worker" in caplog.messages


def test_function_that_cannot_be_pickled_is_refused(project):
    lock = threading.Lock()
    assert "cannot be sent" in project.refusal(sources.Generator(lambda: lock), InvalidSpecError)


def test_log_gets_lines_with_examples_rate_and_time_left(monkeypatch, caplog):
    caplog.set_level("INFO", "airflow_tfrecord")
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": iter([0, 1, 20]).__next__}))
    shown = progress.Progress("Encoding train", 8000, 1)
    shown.advance(Advanced(500))
    shown.advance(Advanced(1500))
    assert caplog.messages == ["Encoding train: 2,000 of 8,000 examples, 100/s, 01:00 left"]


@pytest.mark.parametrize("victim", ["worker", "runner"])
def test_death_is_reported_without_beams_tracebacks(stuck, victim):
    launcher, _ = stuck
    [runner] = launcher.children()
    # A busy launcher is slow to end the others, which leaves them time to complain.
    launcher.suspend()
    (runner.children()[0] if victim == "worker" else runner).kill()
    time.sleep(1)
    launcher.resume()
    launcher.wait(20)
    said = launcher.stderr.read()
    assert said.count("Traceback") == 1
    assert "WorkerError" in said.splitlines()[-1]
