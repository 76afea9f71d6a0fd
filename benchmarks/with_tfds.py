"""The peer: a TFDS builder, as its documentation has users write one. Run as ``WRITER INPUT OUTPUT``."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow_datasets as tfds

from benchmarks.inputs import flight_rows

_BEAM_WORKERS = 2
_BEAM_PARTS = 8


def _features(source: Path) -> Any:
    if source.is_dir():
        labels = tfds.features.ClassLabel(names=sorted(folder.name for folder in source.iterdir()))
        return {"image": tfds.features.Image(), "label": labels, "filename": tfds.features.Text()}
    table = pq.read_table(source)
    return {
        name: tfds.features.Scalar(
            np.int64 if pa.types.is_integer(c.type) else np.str_, optional=c.null_count > 0
        )
        for name, c in zip(table.column_names, table.columns, strict=True)
    }


def _examples(source: Path, part: slice) -> Iterator[tuple[Any, Any]]:
    if not source.is_dir():
        yield from flight_rows(source, part)
        return
    for path in sorted(source.glob("*/*.jpg"))[part]:
        name = str(path.relative_to(source))
        yield name, {"image": path, "label": path.parent.name, "filename": name}


def main(writer: str, source: Path, output: Path) -> None:
    """Build the dataset with TFDS's ``plain`` or ``beam`` writer."""

    class Benchmark(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> Any:
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(_features(source)))

        def _split_generators(self, dl_manager: Any) -> Any:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Any:
            if writer == "plain":
                return _examples(source, slice(None))
            import apache_beam as beam

            parts = beam.Create(range(_BEAM_PARTS))
            return parts | beam.FlatMap(lambda part: _examples(source, slice(part, None, _BEAM_PARTS)))

    # TFDS would otherwise look for the dataset in its public bucket.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    if writer == "beam":
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner

        from benchmarks.loopback import listen_on_loopback

        listen_on_loopback()
        config.beam_runner = FnApiRunner()
        config.beam_options = PipelineOptions(
            [], direct_running_mode="multi_processing", direct_num_workers=_BEAM_WORKERS
        )
    Benchmark(data_dir=output).download_and_prepare(download_config=config)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
