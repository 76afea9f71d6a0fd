"""A peer: tf.Transform on Arrow batches, its fastest path. Run as ``WORKERS INPUT OUTPUT``."""

import sys
import tempfile
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tensorflow_transform.tf_metadata import schema_utils
from tfx_bsl.tfxio import tf_example_record

from benchmarks.loopback import listen_on_loopback
from benchmarks.preprocessing import BUCKETED, NUMBERS, WORDS, outputs

_NAMES = sorted({*NUMBERS, *WORDS, *BUCKETED})
_BATCH_ROWS = 10_000


def _as_lists(batch: Any) -> Any:
    offsets = pa.array(range(len(batch) + 1), pa.int64())
    columns = [
        batch[name].fill_null("").cast(pa.large_binary()) if name in WORDS else batch[name].fill_null(0)
        for name in _NAMES
    ]
    return pa.RecordBatch.from_arrays([pa.LargeListArray.from_arrays(offsets, c) for c in columns], _NAMES)


def main(workers: int, source: str, output: str) -> None:
    """Analyze, transform, and write Examples, which it does not shuffle."""
    spec = {name: tf.io.FixedLenFeature([], tf.string if name in WORDS else tf.int64) for name in _NAMES}
    schema = schema_utils.schema_from_feature_spec(spec)
    adapter = tf_example_record.TFExampleBeamRecord(
        "inmem", schema=schema, telemetry_descriptors=["x"]
    ).TensorAdapterConfig()
    mode = "multi_processing" if workers > 1 else "in_memory"
    options = PipelineOptions([], direct_running_mode=mode, direct_num_workers=workers)
    listen_on_loopback()
    with (
        tempfile.TemporaryDirectory() as temp,
        beam.Pipeline(FnApiRunner(), options) as pipeline,
        tft_beam.Context(temp),
    ):
        batches = (
            pipeline
            | beam.Create([source])
            | beam.FlatMap(lambda path: pq.ParquetFile(path).iter_batches(_BATCH_ROWS, columns=_NAMES))
            | beam.Reshuffle()
            | beam.Map(_as_lists)
        )
        step = tft_beam.AnalyzeAndTransformDataset(
            lambda columns: outputs(tft, columns), output_record_batches=True
        )
        transformed, _ = (batches, adapter) | step
        (
            transformed
            | tft_beam.EncodeTransformedDataset()
            | beam.io.WriteToTFRecord(f"{output}/part.tfrecords")
        )


if __name__ == "__main__":
    main(int(sys.argv[1].split()[0]), sys.argv[2], sys.argv[3])
