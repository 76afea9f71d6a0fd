"""The page under ``/tfrecord/`` in Airflow 3's UI."""
