"""Join each flight with the last weather report before it and with its plane (nycflights13, CC0)."""

from importlib.metadata import distribution

from airflow.providers.common.compat.sdk import DAG

from airflow_tfrecord import DatasetSpec, sources, splitting, steps
from airflow_tfrecord.task_groups import BuildDatasetGroup

DATA = distribution("nycflights13").locate_file("nycflights13/data")

flights = sources.Query(
    """
    SELECT
        f.carrier, f.flight, f.origin, f.time_hour, f.distance,
        w.temp, w.wind_speed, w.precip, w.visib,
        f.year - p.year AS plane_age, p.seats,
        f.arr_delay > 15 AS late
    FROM flights f
    ASOF LEFT JOIN weather w ON f.origin = w.origin AND f.time_hour >= w.time_hour
    LEFT JOIN planes p USING (tailnum)
    WHERE f.arr_delay IS NOT NULL
    """,
    tables={
        "flights": sources.CSV(f"{DATA}/flights.csv.zip", null_values=["NA"]),
        "weather": sources.CSV(f"{DATA}/weather.csv", null_values=["NA"]),
        "planes": sources.CSV(f"{DATA}/planes.csv", null_values=["NA"]),
    },
    key=["carrier", "flight", "origin", "time_hour"],
    # The planes have no such column, so every worker gets all of them.
    partition_by="origin",
    steps=[steps.Balance("late")],
)

spec = DatasetSpec(
    name="flights_and_weather",
    version="{{ params.version }}",
    source=flights,
    split_by=splitting.ByTime("time_hour", starts={"train": None, "test": "2013-11-01"}),
    features={"carrier": "label", "origin": "label"},
)

with DAG("flights_and_weather", schedule=None, params={"version": "1.0.0"}, default_args={"retries": 2}):
    BuildDatasetGroup(group_id="flights", spec=spec)
