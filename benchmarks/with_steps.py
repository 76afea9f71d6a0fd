"""Our side of tokenizing and of resizing. Run as ``TOKENIZER|resize INPUT OUTPUT``."""

import sys

from airflow_tfrecord import DatasetSpec, build, sources, steps
from airflow_tfrecord.sources.base import Source

if __name__ == "__main__":
    tokenizer, path, output = sys.argv[1:]
    source: Source = sources.ImageFolder(path, steps=[steps.Resize("image", max_side=256)])
    if tokenizer != "resize":
        own = [steps.Tokenize("text", tokenizer=tokenizer, eos=50256), steps.Pack("tokens", length=2048)]
        source = sources.JSONLines(path, steps=own)
    build(DatasetSpec(name="benchmark", version="1.0.0", data_dir=output, splits={"train": source}))
