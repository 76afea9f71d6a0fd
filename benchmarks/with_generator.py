"""Our side of the generator benchmark, with the TFDS builder's own function. Run as ``INPUT OUTPUT``."""

import sys
from pathlib import Path

from airflow_tfrecord import DatasetSpec, build, sources
from benchmarks.inputs import flight_rows

if __name__ == "__main__":
    source = sources.Generator(flight_rows, args=[Path(sys.argv[1])])
    build(DatasetSpec(name="benchmark", version="1.0.0", data_dir=sys.argv[2], splits={"train": source}))
