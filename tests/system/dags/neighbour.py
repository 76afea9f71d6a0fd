"""A module beside the DAG file, which only Airflow's own path leads to."""


def square(n):
    return n * n
