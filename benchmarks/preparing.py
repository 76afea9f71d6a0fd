"""Text, images and reading, beside Hugging Face's tools and TFDS."""

import re
import shutil
import sys
from functools import cache

from benchmarks import inputs, pairs
from benchmarks.measure import FOLDER, OUTPUT, REPEATS, Measurement, build_command, measure, middle, run
from benchmarks.peers import python_for

_LENGTH = 2048


@cache
def _tokenizer() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download("openai-community/gpt2", "tokenizer.json")


def counted(*command: object) -> Measurement:
    """Run a command that prints how much it has done."""
    seconds, peak, log = run(command)
    print(f"{command[2:4]}: {seconds:.1f} s", file=sys.stderr)
    return Measurement(seconds, peak, int(re.findall(r"Count: (\d+)", log)[-1]))


@cache
def tokenized(*peers: str) -> list[Measurement]:
    """Tokenize and pack, in turns with some peers. Each of those drops a few tokens, in places of its own."""
    documents, rounds = inputs.documents(FOLDER), []
    for _ in range(REPEATS):
        command = [sys.executable, "-m", "benchmarks.with_steps", "tokenize", OUTPUT, documents, _tokenizer()]
        rounds.append([ours := measure(command, OUTPUT)])
        for peer in peers:
            python = sys.executable if peer == "bare" else python_for("huggingface")
            own = counted(python, "-m", "benchmarks.with_huggingface", peer, _tokenizer(), documents, OUTPUT)
            shutil.rmtree(OUTPUT, ignore_errors=True)
            if abs(own.examples / _LENGTH / ours.examples - 1) > 0.01:
                raise SystemExit(f"{peer} made {own.examples:,} tokens, and we {ours.examples:,} rows.")
            rounds[-1].append(own._replace(examples=ours.examples))
    return [middle(runs) for runs in zip(*rounds, strict=True)]


@cache
def resized() -> list[Measurement]:
    """Resize, and have Hugging Face Datasets do so."""
    images = inputs.images(FOLDER)
    ours = measure([sys.executable, "-m", "benchmarks.with_steps", "resize", OUTPUT, images], OUTPUT)
    peer = counted(
        python_for("huggingface"), "-m", "benchmarks.with_huggingface", "datasets_images", "", images, OUTPUT
    )
    shutil.rmtree(OUTPUT, ignore_errors=True)
    return [ours, peer]


@cache
def read() -> list[Measurement]:
    """Read the same ArrayRecord shards with ``StreamingDataset``, and with ``tfds.data_source``."""
    flights = inputs.flights(FOLDER, 1, "parquet")
    measure(build_command(flights, "--key=id", "--file-format=array_record"), OUTPUT, keep=True)
    command = python_for("pytorch"), "-m", "benchmarks.with_pytorch"
    found = [counted(*command, reader, OUTPUT / "benchmark/1.0.0") for reader in ("ours", "tfds")]
    shutil.rmtree(OUTPUT)
    return found


@cache
def as_a_table() -> list[Measurement]:
    """Read flights x10 into pandas. TFDS is timed on one row and on some, and scaled."""
    measure(build_command(inputs.flights(FOLDER, 10, "parquet"), "--key=id"), OUTPUT, keep=True)
    command, path = (sys.executable, "-m", "benchmarks.with_tables"), OUTPUT / "benchmark/1.0.0"
    ours, start, some = (
        counted(*command, *each) for each in (["ours", path], ["tfds", path, 1], ["tfds", path, 50_000])
    )
    shutil.rmtree(OUTPUT)
    seconds = start.seconds + (some.seconds - start.seconds) * ours.examples / some.examples
    return [ours, ours._replace(seconds=seconds)]


def one_more_day_of_text() -> list[Measurement]:
    """Tokenize and pack days of 10 MB."""
    day = FOLDER / "day.jsonl"
    with min(inputs.documents(FOLDER).iterdir()).open("rb") as file:
        day.write_bytes(b"".join(file.readlines(10**7)))
    return pairs.one_more_day(day, "tokenize", _tokenizer(), repeats=1)


def one_more_day_of_images() -> list[Measurement]:
    """Resize days of 500 images."""
    day = FOLDER / "day-of-images"
    day.mkdir(exist_ok=True)
    for number, path in enumerate(sorted(inputs.images(FOLDER).rglob("*.jpg"))[:500]):
        shutil.copy(path, day / f"{number}.jpg")
    return pairs.one_more_day(day, "resize", repeats=1)
