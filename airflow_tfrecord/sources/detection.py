"""Choosing the source for a path, by what is there."""

import re
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources import (
    COCO,
    CSV,
    ORC,
    Arrow,
    Avro,
    Dataset,
    Delta,
    Files,
    Iceberg,
    ImageFolder,
    JSONLines,
    Parquet,
    Text,
    TFRecord,
    WebDataset,
)
from airflow_tfrecord.sources.base import Output
from airflow_tfrecord.sources.containers.arrow import SAVED_SPLITS, SAVED_STATE
from airflow_tfrecord.sources.files import FileSource
from airflow_tfrecord.sources.files.finding import check_readable, find_files, is_hidden, is_sidecar
from airflow_tfrecord.sources.files.published import without_output
from airflow_tfrecord.sources.lakehouse.markers import ICEBERG_METADATA, table_format_of
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.storage.location import Location

# A name that fits several formats, such as train-00000-of-00002.parquet, belongs to the first.
_BY_NAME: dict[str, type[FileSource]] = {
    "parquet": Parquet,
    "csv": CSV,
    "jsonl": JSONLines,
    "images": ImageFolder,
    "arrow": Arrow,
    "avro": Avro,
    "orc": ORC,
    "webdataset": WebDataset,
    "tfrecord": TFRecord,
}
FORMATS: dict[str, Any] = {**_BY_NAME, "delta": Delta, "iceberg": Iceberg, "dataset": Dataset, "text": Text}
FORMATS |= {"files": Files, "coco": COCO}
# Beside files of another format, these are passed over.
_SECONDARY = ("arrow", "avro", "orc", "webdataset")
_ZEROS = str.maketrans("123456789", "000000000")
_PHRASE = re.compile(r"[^\W\d]+ [^\W\d]+ [^\W\d]+|[^\W\d] [^\W\d]+[.!?]$|[\u3002\uff01\uff1f]")
_METADATA = (
    "dataset_info.json",
    "features.json",
    "manifest.json",
    ".split_info.json",
    "_index.json",
    "statistics.json",
    "transform.json",
)


def detect_format(path: str, output: Output | None = None) -> str:
    """Name the format of the files at a path: by their names, or else by how the first one starts."""
    location = Location.parse(path)
    if ICEBERG_METADATA.fullmatch(location.name):
        return "iceberg"
    if table_format := table_format_of(location):
        return table_format.lower()
    root, files = find_files(location, is_hidden)
    found: dict[str, str] = {}
    files = without_output(root, files, output)
    data = [f for f in files if not f.name.endswith(_METADATA) and not is_sidecar(f.name)] or files
    # Of many files whose names differ only in their digits, one tells as much as all.
    for file in reversed({file.name.translate(_ZEROS): file for file in reversed(data)}.values()):
        if name := next((name for name, source in _BY_NAME.items() if source.is_named_like(file.name)), None):
            found.setdefault(name, file.name)
    if "arrow" in found and any(file.name in (SAVED_STATE, SAVED_SPLITS) for file in files):
        return "arrow"
    found = {name: file for name, file in found.items() if name not in _SECONDARY} or found
    if len(found) > 1:
        examples = " and ".join(f"{name} ({file})" for name, file in found.items())
        raise InvalidSpecError(f"{path} holds {examples}. Choose one with --format.")
    # A name such as data-00000-of-00001.bin says too little.
    if found and "tfrecord" not in found:
        return next(iter(found))
    first = [file for file in data if file.name == found.get("tfrecord", file.name)][:1]
    check_readable(root, first)
    return _by_content(root, first[0], is_named_tfrecord=bool(found))


def _by_content(root: Location, file: InputFile, *, is_named_tfrecord: bool) -> str:
    from airflow_tfrecord.records.signatures import SIGNATURE_BYTES, described
    from airflow_tfrecord.records.tfrecord import starts_with_record

    start = (root / file.name).read(0, SIGNATURE_BYTES) if file.size else b""
    name, what = file.name.lower(), described(start)
    for own in ("Parquet", "Arrow", "Avro", "ORC"):
        if what and what.endswith(f" {own} file"):
            return own.lower()
    if starts_with_record(start) or (is_named_tfrecord and (not what or "compressed" in what)):
        return "tfrecord"
    if name.endswith((".txt", ".zip")):
        if start.startswith((b"{", b"[")):
            return "jsonl"
        if name.endswith(".txt") and _is_prose(Unit(file.name, file.size, root, (file,))):
            raise InvalidSpecError(
                f"{root / file.name} reads like prose. If it is a table, give --format csv. "
                "For a row of text on each line, give --format text."
            )
        return "csv"
    if what and "compressed" not in what:
        raise InvalidSpecError(f"{root / file.name} is {what}. Convert it to one of: {', '.join(FORMATS)}.")
    raise InvalidSpecError(
        f"The format of {root / file.name} is unknown. Give --format: {', '.join(FORMATS)}."
    )


def _is_prose(unit: Unit) -> bool:
    """Tell whether most lines are sentences, and the first is no row of short names."""
    from airflow_tfrecord.sources.files.opening import open_range

    with open_range(unit, None) as file:
        lines = [line for line in file.read(1 << 16).decode(errors="replace").splitlines() if line.strip()]
    if 2 * sum(bool(_PHRASE.search(line)) for line in lines) <= len(lines) - 1 or not lines:
        return False
    is_header = re.search(r"[;\t|]|,[^ ]", lines[0]) or ("," in lines[0] and not _PHRASE.search(lines[0]))
    return not is_header or lines[0].endswith(tuple(".!?"))
