from airflow.sdk import DAG

from airflow_tfrecord.sensors import DatasetVersionSensor

with DAG("waiting"):
    DatasetVersionSensor(
        task_id="wait",
        name="shop",
        data_dir="{{ dag_run.conf.data_dir }}",
        conn_id="lake",
        deferrable=True,
        poke_interval=1,
    )
