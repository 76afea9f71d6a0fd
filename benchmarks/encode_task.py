"""The work of the encode task alone, in a process of its own. Run as ``PREPARED_JSON``."""

import json
import sys

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.stages.encode import encode_split
from airflow_tfrecord.staging.results import Build

if __name__ == "__main__":
    with Engine() as engine:
        print(encode_split(Build.from_xcom(json.loads(sys.argv[1])), "train", engine).num_examples)
