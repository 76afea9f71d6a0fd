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


def datatrove_minhash(tokenizer: str, source: Path, output: Path) -> int:
    """Run its four stages with our bands, 16 of 8 hashes over word 5-grams, and count what is kept."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    config = minhash.MinhashConfig(n_grams=5, num_buckets=16, hashes_per_bucket=8)
    signatures, buckets, clusters, kept = (str(output / name) for name in ("a", "b", "c", "kept"))
    stages = [
        ([JsonlReader(str(source)), minhash.MinhashDedupSignature(signatures, config=config)], _PROCESSES),
        ([minhash.MinhashDedupBuckets(signatures, buckets, config=config)], config.num_buckets),
        ([minhash.MinhashDedupCluster(buckets, clusters, config=config)], 1),
        (
            [
                JsonlReader(str(source)),
                minhash.MinhashDedupFilter(clusters),
                JsonlWriter(kept, compression=None),
            ],
            _PROCESSES,
        ),
    ]
    for number, (pipeline, tasks) in enumerate(stages):
        LocalPipelineExecutor(
            pipeline, tasks=tasks, workers=_PROCESSES, logging_dir=f"{output}/logs{number}"
        ).run()
    return sum(path.read_bytes().count(b"\n") for path in Path(kept).iterdir())


def trl(tokenizer: str, source: Path, output: Path) -> int:
    """Prepare as its SFTTrainer does for a loss on the assistant alone. That needs a template with marks."""
    import datasets
    import transformers
    from trl.data_utils import pack_dataset

    model = transformers.AutoTokenizer.from_pretrained(tokenizer)
    said = "{{ message.content + '<|im_end|>' }}"
    model.chat_template = model.chat_template.replace(
        "message['content'] + '<|im_end|>' + '\n'}}",
        f"''}}}}{{% if message.role == 'assistant' %}}{{% generation %}}{said}{{% endgeneration %}}"
        f"{{% else %}}{said}{{% endif %}}{{{{ '\n' }}}}",
    )

    def tokenize(messages: list[dict[str, str]]) -> dict[str, list[int]]:
        found = model.apply_chat_template(messages, return_dict=True, return_assistant_tokens_mask=True)
        return {name: found[name] for name in ("input_ids", "assistant_masks")}

    files = sorted(map(str, source.iterdir()))
    chats = datasets.load_dataset("json", data_files=files, split="train", cache_dir=str(output))
    chats = chats.map(tokenize, input_columns="messages", remove_columns="messages", num_proc=_PROCESSES)
    return len(pack_dataset(chats, _LENGTH, "bfd", {"num_proc": _PROCESSES}))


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
