from dataclasses import dataclass

from airflow_tfrecord import sources


@dataclass(frozen=True, kw_only=True, repr=False)
class Counting(sources.CustomSource):
    stop: int
    password: str = ""
    table: str = ""
    setup: str = ""

    def parts(self):
        return ["even", "odd"]

    def batches(self, part):
        import pyarrow as pa

        yield pa.table({"n": range(part == "odd", self.stop, 2)})
