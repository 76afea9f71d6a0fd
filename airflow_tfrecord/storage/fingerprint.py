"""
Naming a result by all that went into it, so that work is used again only where it would give the same.

Receipts, the cache and the skipped rebuild all go by these names. A file is part of one through its identity
or its digest, and a function of the user's through the rows that it gave.
"""

import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import xxhash

from airflow_tfrecord.spec.release import __version__
from airflow_tfrecord.storage.checked import content_hash

# Another release of one of these may read, compute or encode the same input otherwise.
LIBRARIES = (
    "adbc-driver-postgresql",
    "array-record",
    "bracex",
    "deltalake",
    "duckdb",
    "fastavro",
    "ijson",
    "jinja2",
    "msgspec",
    "mysql-connector-python",
    "numpy",
    "pillow",
    "protobuf",
    "pyarrow",
    "pydub",
    "pyfarmhash",
    "pyiceberg",
    "pyroaring",
    "sentencepiece",
    "siphash24",
    "soundfile",
    "sqlalchemy",
    "sqlglot",
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow-datasets",
    "tokenizers",
    "xxhash",
    "zlib-ng",
    "zstandard",
)


def fingerprint(*parts: Any) -> str:
    """Name what this package, with these libraries, makes of some input and settings."""
    return content_hash(release(), libraries(), parts)


@cache
def release() -> str:
    """Name this package by its code, which also tells apart two commits with one version number."""
    package, code = Path(__file__).parents[1], xxhash.xxh3_64()
    for path in sorted(package.rglob("*.py")):
        code.update(path.relative_to(package).as_posix().encode() + path.read_bytes())
    return f"{__version__}+{code.hexdigest()}"


@cache
def libraries() -> dict[str, str]:
    """Return the versions of Python and of those ``LIBRARIES`` that are installed."""
    # Of two installed copies, Python imports the first.
    found = {name: next(iter(distributions(name=name)), None) for name in LIBRARIES}
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"Python": python} | {name: each.version for name, each in found.items() if each}
