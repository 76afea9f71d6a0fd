"""`StreamingDataset` under Accelerate and Lightning, as one of two ranks. It notes what each step sees."""

import json
import os
import sys
from pathlib import Path

import lightning
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pytorch import StreamingDataset

EPOCHS = 3


def loader(path, workers=0, share=None, **options):
    dataset = StreamingDataset(path, batch_size=10, shuffle=True, **share or {})
    return DataLoader(dataset, batch_size=None, num_workers=workers, **options)


def ids(batches):
    return [n for batch in batches for n in batch["id"].tolist()]


def by_hand(batches):
    return [batches.dataset.set_epoch(epoch) or ids(batches) for epoch in range(EPOCHS)]


def refusal(batches):
    try:
        return ids(batches)
    except InvalidSpecError as error:
        return str(error)


class Model(lightning.LightningModule):
    def __init__(self, make_loader, seen):
        super().__init__()
        self.layer, self.make_loader, self.seen = torch.nn.Linear(1, 1), make_loader, seen

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, batch):
        self.seen[self.current_epoch] += ids([batch])
        return self.layer(batch["id"].float()[:, None]).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)


def fitted(make_loader, ends=(EPOCHS,), **options):
    """Train up to each of some epochs, going on from the checkpoint of the run before."""
    seen, checkpoint = [[] for _ in range(EPOCHS)], None
    for end in ends:
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            accelerator="cpu", devices=2, strategy="ddp", max_epochs=end, **quiet, **options
        )
        trainer.fit(Model(make_loader, seen), ckpt_path=checkpoint)
        checkpoint = trainer.checkpoint_callback.best_model_path
    return seen


def main(path, output):
    rank = int(os.environ["LOCAL_RANK"])
    found = {"without_rank": refusal(loader(path))}
    found["given"] = by_hand(loader(path, share={"rank": rank, "world_size": 2}))

    # With a group in place, no library starts a store of its own, which would listen on every interface.
    torch.distributed.init_process_group("gloo", f"file://{output}/group", rank=rank, world_size=2)
    os.environ["RANK"] = str(rank)
    accelerator = Accelerator(cpu=True)
    found["accelerate"] = by_hand(loader(path))
    prepared = accelerator.prepare(loader(path, share={"rank": 0, "world_size": 1}))
    found["accelerate_alone"] = [ids(prepared) for _ in range(EPOCHS)]

    # A worker that is forked while Gloo's threads are at work may hang before it runs any code.
    found["lightning"] = fitted(
        lambda: loader(path, 1, persistent_workers=True, multiprocessing_context="spawn")
    )
    found["lightning_reloading"] = fitted(lambda: loader(path), reload_dataloaders_every_n_epochs=1)
    found["lightning_resumed"] = fitted(lambda: loader(path), ends=(1, EPOCHS))

    # Last, as a pass that fails leaves Accelerate's other process waiting for a batch.
    found["prepared"] = [refusal(accelerator.prepare(loader(path)))]
    Path(output, f"{rank}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
