"""A trainer's use of `StreamingDataset`, run where only PyTorch and the slim distribution are installed."""

import json
import os
import sys
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pytorch import StreamingDataset


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def refusal(function, *arguments):
    try:
        function(*arguments)
    except InvalidSpecError as error:
        return str(error)


def resumed_epochs(path, workers):
    """Save a stateful loader in epoch 1, at its last batch and after it, and go on from each."""

    def new(state=None, epoch=0):
        dataset = StreamingDataset(path, split="train", batch_size=11, shuffle=True)
        loader = StatefulDataLoader(dataset, batch_size=None, num_workers=workers)
        if state:
            loader.load_state_dict(state)
        dataset.set_epoch(epoch)
        return loader

    loader, states, first = new(epoch=1), [], []
    for batch in loader:
        first += ids([batch])
        states.append(loader.state_dict())
    return {
        "epochs": [first, ids(new(epoch=2))],
        "within": first[:3] + ids(new(states[2], 1)),
        "at_last": ids(new(states[-1], 2)),
        "after": ids(new(loader.state_dict(), 2)),
        "refusals": [refusal(ids, new(states[2], epoch)) for epoch in (0, 2)],
    }


def main(path, output):
    rank = int(os.environ["TEST_RANK"])
    # Made before there is a process group, as a trainer's setup may do.
    datasets = [StreamingDataset(path, split="train", batch_size=10, shuffle=True, seed=3) for _ in range(11)]
    torch.distributed.init_process_group("gloo", f"file://{output}/group", rank=rank, world_size=2)
    found = {
        "installed": list(filter(find_spec, ["tensorflow", "tensorflow_datasets", "apache_beam", "airflow"]))
    }

    dataset = datasets.pop()
    loader, found["epochs"] = DataLoader(dataset, batch_size=None, num_workers=2, persistent_workers=True), []
    for epoch in range(2):
        dataset.set_epoch(epoch)
        found["epochs"].append([])
        for step, batch in enumerate(loader, 1):
            # This would wait for ever for a rank with fewer batches.
            torch.distributed.all_reduce(torch.ones(1))
            found["epochs"][-1].append(batch["id"].tolist())
            if step == 3:
                state = json.loads(json.dumps(dataset.state_dict(batches=step)))
    found["length"] = len(loader)
    found["kinds"] = [str(batch["id"].dtype), str(batch["image"][0].dtype), type(batch["name"][0]).__name__]
    found["refusal"] = refusal(dataset.state_dict)

    (dataset := datasets.pop()).load_state_dict(state)
    dataset.set_epoch(dataset.epoch)
    found["wrong"] = [
        refusal(dataset.set_epoch, 0),
        refusal(dataset.state_dict, 6),
        refusal(dataset.load_state_dict, {}),
    ]
    loader = DataLoader(
        dataset, batch_size=None, num_workers=2, multiprocessing_context="spawn", persistent_workers=True
    )
    found["resumed"], found["after_resuming"] = ids(loader), ids(loader)

    found["after_a_look"] = []
    for batches in (3, 7):
        (other := datasets.pop()).load_state_dict(
            state | {"position": state["position"] | {"batches": batches}}
        )
        loader = DataLoader(other, batch_size=None, num_workers=2)
        next(iter(loader))
        # With one batch left, the look reads to the end, and only the loop's set_epoch tells it from a pass.
        if batches == 7:
            other.set_epoch(other.epoch)
        found["after_a_look"].append(ids(loader))

    (dataset := datasets.pop()).set_epoch(5)
    found["alone"], first = ids(dataset), ids(islice(dataset, 4))
    (other := datasets.pop()).load_state_dict(dataset.state_dict())
    found["alone_resumed"] = first + ids(other)

    loader, other = (StatefulDataLoader(datasets.pop(), batch_size=None, num_workers=2) for _ in range(2))
    first = ids(islice(loader, 3))
    other.load_state_dict(loader.state_dict())
    found["stateful"] = first + ids(other)
    found["resumed_epochs"] = [resumed_epochs(path, workers) for workers in (0, 2)]
    Path(output, f"{rank}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
