"""The peers for text and images, on two processes. Run as ``PEER TOKENIZER INPUT OUTPUT``."""

import io
import json
import os
import sys
from itertools import chain, islice
from multiprocessing import Pool
from pathlib import Path
from typing import Any

_EOS, _LENGTH, _PROCESSES = 50256, 2048, 2


def _encoder(tokenizer: str) -> Any:
    import tokenizers

    loaded: Any = tokenizers.Tokenizer.from_file(tokenizer)
    return loaded.compile().encode_batch if hasattr(loaded, "compile") else loaded.encode_batch_fast


def _count_tokens(tokenizer: str, files: list[Path]) -> int:
    encode, count = _encoder(tokenizer), 0
    texts = (json.loads(line)["text"] for file in files for line in file.read_text().splitlines())
    while some := list(islice(texts, 100)):
        count += sum(len(encoding.ids) + 1 for encoding in encode(some))
    return count


def bare(tokenizer: str, source: Path, output: Path) -> int:
    """Only tokenize, and store nothing."""
    files = sorted(source.iterdir())
    with Pool(_PROCESSES) as pool:
        return sum(
            pool.starmap(_count_tokens, [(tokenizer, files[n::_PROCESSES]) for n in range(_PROCESSES)])
        )


def datasets_text(tokenizer: str, source: Path, output: Path) -> int:
    """Tokenize and pack in one ``map``, which drops the end of each of its batches."""
    import datasets

    encode = _encoder(tokenizer)

    def pack(texts: list[str]) -> dict[str, list[list[int]]]:
        ids = list(chain.from_iterable([*encoding.ids, _EOS] for encoding in encode(texts)))
        return {"tokens": [ids[at : at + _LENGTH] for at in range(0, len(ids) - _LENGTH + 1, _LENGTH)]}

    files = sorted(map(str, source.iterdir()))
    texts = datasets.load_dataset("json", data_files=files, split="train", cache_dir=str(output))
    return _LENGTH * len(
        texts.map(pack, input_columns="text", batched=True, remove_columns="text", num_proc=_PROCESSES)
    )


def datatrove(tokenizer: str, source: Path, output: Path) -> int:
    """Tokenize into flat files, which its reader cuts into rows."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    tokens = DocumentTokenizer(
        str(output / "tokens"), tokenizer_name_or_path=tokenizer, eos_token="<|endoftext|>"
    )
    pipeline = [JsonlReader(str(source)), tokens]
    LocalPipelineExecutor(pipeline, tasks=_PROCESSES, logging_dir=str(output / "logs")).run()
    return sum(path.stat().st_size for path in output.glob("tokens/*.ds")) // 2


def datasets_images(tokenizer: str, source: Path, output: Path) -> int:
    """Scale with the filter and the quality that we use. Left to itself, it would write PNG, more slowly."""
    import datasets
    from PIL import Image

    def resize(images: list[Any]) -> dict[str, Any]:
        files = [io.BytesIO() for _ in images]
        for image, file in zip(images, files, strict=True):
            image.thumbnail((256, 256), Image.Resampling.BILINEAR)
            image.save(file, "JPEG", quality=90)
        return {"image": [{"bytes": file.getvalue(), "path": None} for file in files]}

    images = datasets.load_dataset("imagefolder", data_dir=str(source), split="train", cache_dir=str(output))
    return len(images.map(resize, input_columns="image", batched=True, batch_size=100, num_proc=_PROCESSES))


if __name__ == "__main__":
    os.environ.update(HF_HUB_OFFLINE="1", TOKENIZERS_PARALLELISM="false")
    print("Count:", globals()[sys.argv[1]](sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])))
