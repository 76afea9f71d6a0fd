"""
What each operator does once its arguments are rendered, as plain functions that need no Airflow.

They take and return plain data, so they can run in another interpreter. An operator refers to them while its
DAG is parsed, so each imports what is heavy only when it is called.
"""
