"""An epoch in a ``DataLoader`` with two workers. Run as ``ours|tfds VERSION``."""

import sys
from typing import Any

from torch.utils.data import DataLoader, default_collate

_BATCH_SIZE, _WORKERS = 256, 2


def _without_none(examples: list[dict[str, Any]]) -> Any:
    """PyTorch cannot batch the None that TFDS gives for a missing value."""
    filled = {name: b"" if name == "tailnum" else 0 for name in examples[0]}
    return default_collate([{n: filled[n] if v is None else v for n, v in each.items()} for each in examples])


if __name__ == "__main__":
    reader, path = sys.argv[1:]
    if reader == "ours":
        from airflow_tfrecord.pytorch import StreamingDataset

        dataset = StreamingDataset(path, batch_size=_BATCH_SIZE, shuffle=True)
        loader = DataLoader(dataset, batch_size=None, num_workers=_WORKERS)
    else:
        import tensorflow_datasets as tfds

        source = tfds.builder_from_directory(path).as_data_source(split="train")
        loader = DataLoader(source, _BATCH_SIZE, shuffle=True, num_workers=_WORKERS, collate_fn=_without_none)
    print("Count:", sum(len(batch["id"]) for batch in loader))
