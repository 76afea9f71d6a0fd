"""Our side of work with steps or a query. Run as ``JOB OUTPUT INPUT [TOKENIZER] [--cache-dir=DIR]``."""

import sys

from airflow_tfrecord import DatasetSpec, build, sources, steps
from airflow_tfrecord.sources.base import Source

AS_OF = """
    SELECT e.*, u.plan FROM events e ASOF LEFT JOIN users u ON e.user_id = u.user_id AND e.seen >= u.since
"""


def resize(path: str) -> Source:
    """Scale images down."""
    return sources.ImageFolder(path, steps=[steps.Resize("image", max_side=256)])


def tokenize(path: str, tokenizer: str) -> Source:
    """Tokenize and pack documents."""
    own = [steps.Tokenize("text", tokenizer=tokenizer, eos=50256), steps.Pack("tokens", length=2048)]
    return sources.JSONLines(path, steps=own)


def chat(path: str, tokenizer: str) -> Source:
    """Tokenize conversations, and pack them whole."""
    pack = steps.Pack(["tokens", "loss_mask"], length=2048, whole=True, too_long="truncate")
    return sources.JSONLines(path, steps=[steps.Chat("messages", tokenizer=tokenizer), pack])


def deduplicate(path: str) -> Source:
    """Drop near copies."""
    return sources.JSONLines(path, steps=[steps.Deduplicate("text", similarity=0.8)])


def as_of(path: str) -> Source:
    """Join events with users."""
    tables = {name: sources.Parquet(f"{path}/{name}.parquet") for name in ("events", "users")}
    return sources.Query(AS_OF, tables=tables, key="id", partition_by="user_id")


if __name__ == "__main__":
    job, output, *arguments = sys.argv[1:]
    cache_dir = arguments.pop().partition("=")[2] if arguments[-1].startswith("--cache-dir=") else None
    splits = {"train": globals()[job](*arguments)}
    build(DatasetSpec(name="benchmark", version="1.0.0", data_dir=output, splits=splits, cache_dir=cache_dir))
