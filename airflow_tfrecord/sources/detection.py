"""Choosing the source for a path, by what is there."""

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources import CSV, ImageFolder, JSONLines, Parquet, TFRecord
from airflow_tfrecord.sources.files import FileSource
from airflow_tfrecord.sources.finding import find_files, is_hidden
from airflow_tfrecord.storage.location import Location

# A name that fits several formats, such as train-00000-of-00002.parquet, belongs to the first.
FORMATS: dict[str, type[FileSource]] = {
    "parquet": Parquet,
    "csv": CSV,
    "jsonl": JSONLines,
    "images": ImageFolder,
    "tfrecord": TFRecord,
}
_ZEROS = str.maketrans("123456789", "000000000")
_METADATA = (
    "dataset_info.json",
    "features.json",
    "manifest.json",
    ".split_info.json",
    "_index.json",
    "statistics.json",
    "transform.json",
)


def detect_format(path: str) -> str:
    """Name the format of the files at a path: by their names, or else by how the first one starts."""
    root, files = find_files(Location.parse(path), is_hidden)
    found: dict[str, str] = {}
    data = [file for file in files if not file.name.endswith(_METADATA)] or files
    # Of many files whose names differ only in their digits, one tells as much as all.
    for file in reversed({file.name.translate(_ZEROS): file for file in reversed(data)}.values()):
        if name := next((name for name, source in FORMATS.items() if source.is_named_like(file.name)), None):
            found.setdefault(name, file.name)
    if len(found) > 1:
        examples = " and ".join(f"{name} ({file})" for name, file in found.items())
        raise InvalidSpecError(f"{path} holds {examples}. Choose one with --format.")
    if found:
        return next(iter(found))
    from airflow_tfrecord.records.tfrecord import HEADER, starts_with_record

    name = files[0].name.lower()
    start = (root / files[0].name).read(0, HEADER.size) if files[0].size else b""
    if start.startswith(b"PAR1"):
        return "parquet"
    if starts_with_record(start):
        return "tfrecord"
    if name.endswith((".txt", ".zip")):
        return "jsonl" if start.startswith((b"{", b"[")) else "csv"
    raise InvalidSpecError(
        f"The format of {root / files[0].name} is unknown. Give --format: {', '.join(FORMATS)}."
    )
