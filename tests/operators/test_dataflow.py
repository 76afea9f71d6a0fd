"""Dataflow, against a stand-in for its API that runs the very pipeline that was staged."""

import asyncio
import re
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from airflow.providers.common.compat.sdk import AirflowFailException, TaskDeferred

from airflow_tfrecord import sources
from airflow_tfrecord.engine.remote import dataflow_job
from airflow_tfrecord.engine.remote.work_list import WorkList
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import InvalidSpecError, StagingError, WorkerError
from airflow_tfrecord.provider import hooks
from airflow_tfrecord.spec.runner import Runner
from airflow_tfrecord.storage.access import Access
from airflow_tfrecord.triggers import DataflowJobTrigger
from tests.support.buckets import new_bucket
from tests.support.building import files_of
from tests.support.dag_run import Run, grouped
from tests.support.dataflow import Dataflow
from tests.support.loopback import wait_until

pytest.importorskip("google.cloud.dataflow_v1beta3")
ENCODE = "g.train.encode"


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(dataflow_job, "FIRST_WAIT_SECONDS", 0.01)
    server = Dataflow()
    yield server
    server.shutdown()


@pytest.fixture
def root(gcs):
    gcs.reset()
    return new_bucket(gcs)


@pytest.fixture
def prepared(project, service, root, monkeypatch):
    """Make a DAG run whose prepare task is done."""
    granted = Access(datetime.now(UTC) + timedelta(hours=1), {"token": "from-the-connection"}, {})
    monkeypatch.setattr(hooks, "_google", lambda conn_id: granted)

    def prepare(content="id\n1\n2\n3\n", source=None, **group):
        (root / "in.csv").write([content.encode()])
        spec = project.spec(
            source or sources.CSV(f"{root}/in.csv", key="id"),
            version="1.0.0",
            data_dir=f"{root}/data",
            conn_id="google",
            runner="DataflowRunner",
            beam_options=service.options(root) | {"labels": {"team": "ml"}},
            features={"id": "int64"},
        )
        run = Run(grouped(spec, group))
        if source is None:
            run.task("g.prepare")
        return run

    return prepare


def deferred(run, task_id):
    with pytest.raises(TaskDeferred) as raised:
        run.task(task_id)
    run.deferred_with = raised.value.kwargs
    path, arguments = raised.value.trigger.serialize()
    assert path == "airflow_tfrecord.triggers.DataflowJobTrigger"
    return DataflowJobTrigger(**arguments | {"interval": 0.05})


def fired(trigger):
    async def first():
        return await anext(trigger.run())

    return asyncio.run(first()).payload


def test_build_gives_the_local_bytes_with_valid_names_labels_and_a_link(prepared, service, project):
    service.on_create = service.work
    run = prepared()
    published = run.all()["g.publish"]

    local = project.build(
        project.csv("id\n1\n2\n3\n", "in.csv", key="id"), version="1.0.0", features={"id": "int64"}
    )
    assert files_of(published["path"]) == files_of(local)
    encode, write = service.jobs.values()
    assert re.fullmatch("shop-1-0-0-encoding-train-[0-9a-f]{12}", encode["name"])
    assert write["labels"].items() >= {"dag": "grouped", "task": "g-train-write", "team": "ml"}.items()
    assert run.pushed[ENCODE, "dataflow_job"].endswith(f"/europe-west1/{encode['id']}?project=shop-project")
    assert service.tokens == {"Bearer from-the-connection"}


@pytest.mark.parametrize("name", ["9 Ünï_côde." * 20, "___", "x"])
def test_dry_run_validates_the_job_whatever_it_is_called(service, root, name):
    from airflow_tfrecord.engine import pipeline
    from airflow_tfrecord.engine.remote import dataflow

    context = WorkerContext.of(root / "shop/1.0.0", root / "staging", ()).for_job("0123456789abcdef")
    given = service.options(root) | {"job_name": name, "dry_run": "true", "no_auth": "true"}
    options = dataflow.job_options(Runner.of("dataflow", given), "Writing val_hard", context, {"dag": name})
    job = dataflow.launch(options, lambda *at: pipeline.deal_out(*at, "Work", b"", [(b"", 1)]), context).job

    assert re.fullmatch("[a-z][-a-z0-9]{0,61}[a-z0-9]", job.proto.name)
    assert re.fullmatch("[a-z0-9_-]{0,63}", dict(job.proto.labels)["dag"])
    assert service.jobs == {}


def test_retry_attaches_to_the_running_job_by_its_stored_id(prepared, service):
    run = prepared(deferrable=True)
    first = deferred(run, ENCODE)
    service.jobs[first.job["id"]]["name"] = "not-to-be-found-by-name"
    assert deferred(run, ENCODE).job == first.job
    assert service.states() == ["RUNNING"]


def test_job_whose_id_never_arrived_is_found_by_its_name(prepared, service, monkeypatch):
    monkeypatch.setattr("apache_beam.utils.retry.Clock.sleep", lambda *_: None)
    service.fault = lambda method: "lost" if method == "POST" else None
    assert deferred(prepared(deferrable=True), ENCODE).job["id"] in service.jobs
    assert service.states() == ["RUNNING"]


def test_deferred_task_goes_on_when_its_job_has_ended_in_spite_of_an_outage(prepared, service):
    run = prepared(deferrable=True)
    trigger = deferred(run, ENCODE)
    faults = iter([502, 503])
    service.fault = lambda method: next(faults, None)
    threading.Timer(0.3, service.work).start()
    assert run.task(ENCODE, resumed_by=fired(trigger))["bucket_lengths"] == [3]
    assert service.states() == ["DONE"]


def test_failed_job_fails_the_deferred_task_and_its_retry_starts_another(prepared, service):
    def examples():
        raise ConnectionError("the warehouse is down")

    run = prepared(source=sources.Generator(examples), deferrable=True)
    trigger = deferred(run, "g.prepare")
    service.work()
    with pytest.raises(WorkerError, match="the warehouse is down"):
        run.task("g.prepare", resumed_by=fired(trigger))
    deferred(run, "g.prepare")
    assert service.states() == ["FAILED", "RUNNING"]


def test_spec_that_renders_anew_each_time_cannot_defer_for_ever(prepared, service):
    source = sources.Generator(lambda _: [(1, {"id": 1})], args=["{{ range(99999) | random }}"])
    run = prepared(source=source, deferrable=True)
    trigger = deferred(run, "g.prepare")
    service.work()
    service.on_create = lambda job_id: threading.Timer(0.5, service.work).start()
    assert run.task("g.prepare", resumed_by=fired(trigger))["stage"] == "prepare"


def test_job_that_says_done_without_its_receipts_is_no_success(prepared, service):
    run = prepared(deferrable=True)
    trigger = deferred(run, ENCODE)
    service.jobs[trigger.job["id"]]["currentState"] = "JOB_STATE_DONE"
    with pytest.raises(WorkerError, match="0 of 1 parts done"):
        run.task(ENCODE, resumed_by=fired(trigger))


def test_bad_input_on_a_worker_keeps_its_message_and_is_not_retried(prepared, service):
    service.on_create = service.work
    with pytest.raises(AirflowFailException, match=r'in.csv, row 2: "x" in column "id"'):
        prepared("id\n1\nx\n").task(ENCODE)


def test_killing_the_task_cancels_the_job(prepared, service):
    run = prepared()
    threading.Thread(target=lambda: (wait_until(lambda: run.pushed), run.running.on_kill())).start()
    with pytest.raises(WorkerError, match="killed"):
        run.task(ENCODE)
    assert service.states() == ["CANCELLED"]


def test_killing_the_deferred_task_cancels_the_job(prepared, service):
    asyncio.run(deferred(prepared(deferrable=True), ENCODE).on_kill())
    assert service.states() == ["CANCELLED"]


def test_what_dataflow_cannot_run_is_refused_before_a_job_starts(project, service, root):
    def refusal(data_dir=f"{root}/data", without=None, **more):
        options = {k: v for k, v in service.options(root).items() if k != without} | {"no_auth": True} | more
        settings = {"data_dir": data_dir, "runner": "DataflowRunner", "beam_options": options}
        return project.refusal(project.csv("x\n1\n"), InvalidSpecError, **settings)

    assert f"cannot see {project.data_dir}" in refusal(project.data_dir)
    assert '"region"' in refusal(without="region")
    assert "workers need airflow-tfrecord" in refusal(without="sdk_container_image")
    assert 'Did you mean "max_num_workers"?' in refusal(max_workers=3)
    assert service.jobs == {}


def test_graph_has_one_size_whatever_the_work(service, root):
    from airflow_tfrecord.engine import pipeline
    from airflow_tfrecord.engine.remote import dataflow

    def size(count):
        context = WorkerContext.of(root / "shop/1.0.0", root / "staging", ()).for_job("0123456789abcdef")
        given = service.options(root) | {"dry_run": "true", "no_auth": "true"}
        options = dataflow.job_options(Runner.of("dataflow", given), "Work", context, {})
        items = [(f"{n:0500}".encode(), 1) for n in range(count)]
        job = dataflow.launch(options, lambda *at: pipeline.deal_out(*at, "Work", b"", items), context).job
        return job.proto_pipeline.ByteSize()

    assert size(10_000) == pytest.approx(size(1), abs=100)


def test_worker_refuses_a_list_of_work_that_was_changed(root):
    listed = WorkList.stored(root, [b"first", b"", b"third"])
    assert list(map(listed.item, range(3))) == [b"first", b"", b"third"]
    for change in (lambda data: data.replace(b"third", b"other"), lambda data: data[:20]):
        listed.file.write([change(listed.file.read())])
        with pytest.raises(StagingError, match="damaged"):
            listed.item(2)


@pytest.mark.parametrize("status", [404, 408, 502, 504])
def test_task_that_waits_outlasts_a_failed_poll(prepared, service, status):
    polls = []

    def fail_two_and_then_finish(method):
        polls.extend([method] * bool(service.jobs))
        if len(polls) == 4:
            service.work()
        return status if len(polls) in (2, 3) else None

    service.fault = fail_two_and_then_finish
    assert prepared().task(ENCODE)["bucket_lengths"] == [3]
    assert service.states() == ["DONE"]


def test_poll_outlasts_a_token_that_cannot_be_refreshed_for_a_moment(prepared, service, monkeypatch):
    from google.auth.credentials import Credentials
    from google.auth.exceptions import RefreshError

    failures = []

    class Expiring(Credentials):
        def refresh(self, request):
            if failures:
                raise failures.pop()
            self.token, self.expiry = "fresh", datetime(2000, 1, 1)

    monkeypatch.setattr(dataflow_job.DataflowService, "credentials", lambda self: Expiring())
    job = msgspec.convert(deferred(prepared(deferrable=True), ENCODE).job, dataflow_job.DataflowJob)
    failures += [RefreshError("503 from the token service")] * 2
    assert (job.state(), failures) == ("RUNNING", [])
    failures += [RefreshError("invalid_grant")] * 999
    monkeypatch.setattr(dataflow_job, "DEADLINE_SECONDS", 0.2)
    with pytest.raises(WorkerError, match=r"No credentials for Dataflow.*invalid_grant"):
        job.state()


def test_job_that_dataflow_has_forgotten_has_ended(prepared, service, monkeypatch):
    trigger = deferred(prepared(deferrable=True), ENCODE)
    monkeypatch.setattr(dataflow_job, "DEADLINE_SECONDS", 0.3)
    service.fault = lambda method: 404
    assert fired(trigger) == {"format": 1, "job_id": trigger.job["id"]}


def test_job_is_submitted_and_polled_as_the_impersonated_account(prepared, service, monkeypatch):
    asked = []

    def iam(request, principal, headers, body, **_):
        asked.append((headers["authorization"], body["delegates"], principal))
        return "of-the-account", datetime.now(UTC).replace(tzinfo=None) + timedelta(hours=1)

    monkeypatch.setattr("google.auth.impersonated_credentials._make_iam_token_request", iam)
    # The Connection's token is about to expire, so impersonating has to ask for another.
    granted = Access(datetime.now(UTC) + timedelta(hours=1), {"token": "from-the-connection"}, {})
    grants = [replace(granted, expires=datetime.now(UTC))]
    options = {"impersonate_service_account": "first@shop.example,jobs@shop.example"}
    run = prepared(stage_args={"encode": {"beam_options": options}})
    monkeypatch.setattr(hooks, "_google", lambda conn_id: grants.pop() if grants else granted)
    service.on_create = service.work
    run.task(ENCODE)
    assert service.tokens == {"Bearer of-the-account"}
    assert asked[0] == ("Bearer from-the-connection", ["first@shop.example"], "jobs@shop.example")
