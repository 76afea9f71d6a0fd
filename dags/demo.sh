#!/usr/bin/env bash
# Runs the flights DAG through Airflow on SQLite, all inside the checkout's .demo folder. See `make demo`.
set -euo pipefail
cd "$(dirname "$0")/.."

demo=${DEMO_DIR:-$PWD/.demo}
# The user's own Airflow settings may point at a real database.
unset "${!AIRFLOW@}"
export AIRFLOW_HOME=$demo/airflow AIRFLOW__TFRECORD__DATA_DIR=$demo/data
export AIRFLOW__CORE__DAGS_FOLDER=$PWD/dags AIRFLOW__CORE__LOAD_EXAMPLES=false
mkdir -p "$demo"
log=$demo/airflow.log
trap 'tail -n 40 "$log" >&2; echo "The demo failed. Its log is $log" >&2' ERR

echo "Setting up Airflow in $AIRFLOW_HOME" >&2
airflow db migrate >"$log" 2>&1
echo "Running dags/flights.py. Its log is $log" >&2
airflow dags test flights 2>&1 | tee -a "$log" | grep --line-buffered -oE '(Reading|Encoding|Writing) [a-z ]+: [^[]*' >&2
trap - ERR

version=$demo/data/flights/1.0.0
echo
airflow-tfrecord inspect "$version"
cat <<PYTHON
Load it with stock TFDS, in .venv/bin/python:

    import tensorflow_datasets as tfds
    train = tfds.load("flights:1.0.0", data_dir="$demo/data", split="train")
    print(next(iter(train)))

PYTHON
echo "$version"
