import asyncio
from datetime import UTC, datetime, timedelta, timezone
from types import SimpleNamespace

import pytest
from airflow.providers.common.compat.sdk import AirflowFailException, TaskDeferred
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord.assets import dataset_asset
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider import plugin
from airflow_tfrecord.provider.site_defaults import connection_for, with_site_defaults
from airflow_tfrecord.sensors import DatasetVersionSensor
from airflow_tfrecord.spec.dataset import VERSION

MOMENTS = st.datetimes(datetime(1970, 1, 2), datetime(9000, 1, 1), timezones=st.just(UTC))


def context_at(logical_date, run_after=None):
    return {"dag_run": SimpleNamespace(logical_date=logical_date, run_after=run_after)}


@given(MOMENTS, st.integers(0, 20_000))
def test_versions_are_valid_and_ordered_as_time_is(earlier, hours):
    later = earlier + timedelta(hours=hours)
    for macro, is_later in [
        (plugin.daily_version, later.date() > earlier.date()),
        (plugin.hourly_version, hours > 0),
    ]:
        first, second = (
            tuple(map(int, VERSION.fullmatch(macro(context_at(m))).groups())) for m in (earlier, later)
        )
        assert first < second if is_later else first == second


def test_run_without_a_logical_date_uses_its_trigger_time_in_utc():
    context = context_at(None, datetime(2026, 1, 6, 1, tzinfo=timezone(timedelta(hours=3))))
    assert (plugin.daily_version(context), plugin.hourly_version(context)) == ("2026.1.5", "2026.1.522")


def test_site_fills_in_only_what_a_spec_leaves_out(project, monkeypatch):
    source = project.csv("x\n1\n")
    with pytest.raises(InvalidSpecError, match="tfrecord"):
        with_site_defaults(project.spec(source, data_dir=None))
    for name, value in {"DATA_DIR": "gs://lake/tfds", "CONN_ID": "lake", "WORKERS": "3"}.items():
        monkeypatch.setenv(f"AIRFLOW__TFRECORD__{name}", value)

    filled = with_site_defaults(project.spec(source, data_dir=None))
    assert (filled.data_dir, filled.conn_id, filled.workers) == ("gs://lake/tfds", "lake", 3)
    own = with_site_defaults(project.spec(source, data_dir="s3://other", workers=1))
    assert (own.data_dir, own.conn_id, own.workers) == ("s3://other", None, 1)
    monkeypatch.setenv("AIRFLOW__TFRECORD__CACHE_DIR", "gs://lake/cache")
    caches = [with_site_defaults(project.spec(source, cache_dir=given)).cache_dir for given in (None, False)]
    assert caches == ["gs://lake/cache", None]
    assert dataset_asset(name="shop", config="eu").uri == "gs://lake/tfds/shop/eu"


def test_deferred_sensor_fires_only_for_a_complete_version(project):
    sensor = DatasetVersionSensor(
        task_id="wait",
        name="shop",
        version="1.0.0",
        data_dir=project.data_dir,
        deferrable=True,
        poke_interval=0.01,
    )
    (project.data_dir / "shop/1.0.0").mkdir(parents=True)
    with pytest.raises(TaskDeferred) as deferred:
        sensor.execute({})
    trigger = type(deferred.value.trigger)(**deferred.value.trigger.serialize()[1])

    async def fire():
        event = asyncio.ensure_future(anext(trigger.run()))
        await asyncio.sleep(0.2)
        assert not event.done()
        dataset = project.build(project.csv("x\n1\n"))
        return dataset.path, (await event).payload

    path, payload = asyncio.run(fire())
    assert sensor.execute_complete({}, payload) == path == sensor.execute({})


def test_sensor_refuses_a_version_that_can_never_come(project):
    with pytest.raises(AirflowFailException, match="three numbers"):
        DatasetVersionSensor(
            task_id="wait", name="shop", version="2026-01-05", data_dir=project.data_dir
        ).poke({})


def woken_by(*versions, key="triggering_asset_events", **extra):
    events = [
        SimpleNamespace(
            timestamp=at,
            extra={"format": 1, "path": f"/d/{each}", "version": each.rpartition("/")[2], **extra},
        )
        for at, each in enumerate(versions)
    ]
    return {key: {"ours": events, "another": [SimpleNamespace(timestamp=9, extra={"path": "x"})]}}


def test_triggering_version_is_that_of_the_events_whatever_their_order():
    assert plugin.triggering_version(woken_by("a/1.10.0", "a/1.9.0")) == "/d/a/1.10.0"
    assert plugin.triggering_version(woken_by("a/1.0.0", key="triggering_dataset_events")) == "/d/a/1.0.0"
    assert plugin.triggering_version(woken_by("a/2.0.0", "a/1.0.0", alias="production")) == "/d/a/1.0.0"
    both = woken_by("a/1.0.0", "b/eu/2.0.0")
    assert [plugin.triggering_version(both, name) for name in ("a", "b/eu")] == [
        "/d/a/1.0.0",
        "/d/b/eu/2.0.0",
    ]
    for context, message in (both, "Name one"), (woken_by(), "DatasetVersionSensor"):
        with pytest.raises(InvalidSpecError, match=message):
            plugin.triggering_version(context)


def test_version_under_the_sites_data_dir_has_the_connection_of_its_url(monkeypatch):
    monkeypatch.setenv("AIRFLOW__TFRECORD__DATA_DIR", "gs://lake@bucket/tfds")
    paths = ["gs://bucket/tfds/shop/1.0.0", "gs://bucket/tfds2/shop/1.0.0"]
    assert [connection_for(path, None) for path in paths] == ["lake", None]
