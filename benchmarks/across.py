"""Work that looks across rows: an as-of join, near-duplicate removal, and packing conversations."""

import json
import shutil
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import inputs
from benchmarks.measure import FOLDER, OUTPUT, Measurement, build_command, measure
from benchmarks.peers import python_for
from benchmarks.preparing import counted

EVENTS = 30_000_000
_CONVERSATIONS = 100_000


def _ours(job: str, *arguments: object) -> Measurement:
    return measure([sys.executable, "-m", "benchmarks.with_steps", job, OUTPUT, *arguments], OUTPUT)


def _peer(name: str, *arguments: object) -> Measurement:
    found = counted(python_for("huggingface"), "-m", "benchmarks.with_huggingface", name, *arguments, OUTPUT)
    shutil.rmtree(OUTPUT, ignore_errors=True)
    return found


@cache
def joined(events: int, *, is_skewed: bool = False) -> Measurement:
    """Join each event with its user's row of that time."""
    return _ours("as_of", _events(events, is_skewed))


@cache
def joined_by_duckdb() -> Measurement:
    """Have DuckDB write the join as Parquet, on all cores, and build from that."""
    result = FOLDER / "joined"
    query = measure(
        [sys.executable, "-m", "benchmarks.with_duckdb", "as_of", _events(EVENTS, False), result],
        result,
        keep=True,
    )
    built = measure(build_command(result, "--key=id"), OUTPUT)
    shutil.rmtree(result)
    return built._replace(seconds=query.seconds + built.seconds)


@cache
def deduplicated() -> list[Measurement]:
    """Drop near copies, and have datatrove do so on an eighth of the files."""
    documents, part = inputs.documents(FOLDER), FOLDER / "documents-part"
    part.mkdir(exist_ok=True)
    for file in sorted(documents.iterdir())[:2]:
        shutil.copy(file, part)
    (start := FOLDER / "documents-start").mkdir(exist_ok=True)
    for name in ("a", "b"):
        (start / f"{name}.jsonl").write_text(json.dumps({"text": "one two three four five six"}))
    ours, theirs = _ours("deduplicate", documents), _peer("datatrove_minhash", "", part)
    if abs(theirs.examples / _ours("deduplicate", part).examples - 1) > 0.02:
        raise SystemExit(f"datatrove kept {theirs.examples:,} documents, which is not what we keep.")
    fixed = _peer("datatrove_minhash", "", start).seconds
    return [ours, ours._replace(seconds=fixed + 8 * (theirs.seconds - fixed))]


@cache
def packed_chat() -> list[Measurement]:
    """Tokenize conversations with a mask and pack them whole, and have TRL do so."""
    from huggingface_hub import snapshot_download

    model = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["tokenizer*", "special*"]
    )
    ours, theirs = (
        _ours("chat", _conversations(), f"{model}/tokenizer.json"),
        _peer("trl", model, _conversations()),
    )
    if abs(theirs.examples / ours.examples - 1) > 0.02:
        raise SystemExit(f"TRL made {theirs.examples:,} rows, and we {ours.examples:,}.")
    return [ours, theirs._replace(examples=ours.examples)]


def _events(count: int, is_skewed: bool) -> Path:
    """Write events, and a tenth as many changes of plan. One user may have a tenth of the events."""
    root, random = FOLDER / f"events-{count}{'-skewed' * is_skewed}", np.random.default_rng(0)
    if not root.exists():
        (draft := FOLDER / "events.draft").mkdir(exist_ok=True)
        users, year = count // 30, 365 * 86_400 * 10**6
        of = random.integers(0, users, count)
        of[:: 10 if is_skewed else count] = 0
        seen, since = (
            pa.array(random.integers(0, year, n), pa.timestamp("us")) for n in (count, count // 10)
        )
        events = {
            "id": np.arange(count),
            "user_id": of,
            "seen": seen,
            "amount": random.random(count).round(2),
        }
        plans = pa.array(["free", "plus", "team"]).take(random.integers(0, 3, count // 10))
        pq.write_table(pa.table(events), draft / "events.parquet")
        changes = {"user_id": np.arange(count // 10) % users, "since": since, "plan": plans}
        pq.write_table(pa.table(changes), draft / "users.parquet")
        draft.rename(root)
    return root


def _conversations() -> Path:
    """Write conversations of one to four questions, in 4 files."""
    root, random = FOLDER / "conversations", np.random.default_rng(0)
    if not root.exists():
        (draft := FOLDER / "conversations.draft").mkdir(exist_ok=True)
        sentences = inputs.sentences()
        for part in range(4):
            with (draft / f"{part}.jsonl").open("w") as file:
                for _ in range(_CONVERSATIONS // 4):
                    turns = [("user", 3), ("assistant", 6)] * random.integers(1, 5)
                    texts = (
                        " ".join(random.choice(sentences, random.integers(1, most))) for _, most in turns
                    )
                    messages = [
                        {"role": role, "content": text} for (role, _), text in zip(turns, texts, strict=True)
                    ]
                    file.write(json.dumps({"messages": messages}) + "\n")
        draft.rename(root)
    return root
