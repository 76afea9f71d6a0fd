"""Real PyTorch, with two ranks on loopback, and real tokenizers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_tfrecord import sources, steps
from tests.support.building import content_of, head
from tests.support.images import picture
from tests.support.loopback import free_port
from tests.support.slim import ROOT, install_slim

COUNT = 141


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainer") / "venv"
    install_slim(folder, [], extras="[read,s3]")
    # Unlike uv, pip takes a build for the CPU from where the machine's own settings have one.
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "bin/python",
        "install",
        "--quiet",
        "--no-compile",
    ]
    subprocess.run([*pip, "torch==2.13.0", "torchdata", "accelerate", "lightning"], check=True)
    return folder / "bin/python"


def environment(**more):
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | more


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    ("site", "settings"),
    [("disk", {"num_shards": 1}), ("s3", {"num_shards": 3, "file_format": "array_record"})],
    indirect=["site"],
)
def test_two_ranks_read_each_example_once_and_resume(python, project, site, settings, tmp_path):
    table = {"id": range(COUNT), "name": ["é"] * COUNT, "image": [picture("JPEG")] * COUNT}
    dataset = project.build(
        project.parquet(table), data_dir=site.root.url, features={"image": "image"}, **settings
    )
    command = [python, Path(__file__).with_name("torch_trainer.py"), dataset.path, tmp_path]
    ranks = [
        subprocess.Popen(command, cwd=tmp_path, env=environment(TEST_RANK=rank, GLOO_SOCKET_IFNAME="lo"))
        for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    found = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01"]
    for epoch in range(2):
        assert sorted(n for own in found for batch in own["epochs"][epoch] for n in batch) == list(
            range(COUNT)
        )
    for own in found:
        first, second = own["epochs"]
        assert (own["installed"], own["kinds"]) == ([], ["torch.int64", "torch.uint8", "bytes"])
        assert own["length"] == len(first) == len(second) == 8
        assert first != second
        assert (own["resumed"], own["after_resuming"]) == (second[3:], second)
        assert (own["alone_resumed"], own["stateful"]) == (own["alone"], first)
        for resumed in own["resumed_epochs"]:
            one, two = resumed["epochs"]
            assert (resumed["within"], resumed["after"]) == (one, two)
            assert resumed["at_last"] == two
            assert all("save the epoch beside it" in message for message in resumed["refusals"])
        assert own["after_a_look"] == [second[3:], second[7:]]
        assert "state_dict(batches=N)" in own["refusal"]
        causes = [
            "Start the loop at dataset.epoch",
            "This pass has 5 batches",
            "not what a StreamingDataset's",
        ]
        assert all(cause in message for cause, message in zip(causes, own["wrong"], strict=True))


@pytest.mark.timeout(1200)
def test_each_example_reaches_a_trainers_step_once_or_the_cause_is_named(python, project, tmp_path):
    path = project.build(project.parquet({"id": range(120)}), num_shards=3).path
    script = [python, Path(__file__).with_name("library_trainers.py"), path, tmp_path]
    shared = {
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    ranks = [
        subprocess.Popen(script, cwd=tmp_path, env=environment(**shared, LOCAL_RANK=rank)) for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    one, other = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")

    def epochs(name):
        found = [a + b for a, b in zip(one[name], other[name], strict=True)]
        assert all(sorted(epoch) == list(range(120)) for epoch in found), name
        return found

    assert "Only one of RANK and WORLD_SIZE" in one["without_rank"]
    assert all(
        "Leave the loader out of prepare" in message for own in (one, other) for message in own["prepared"]
    )
    expected = epochs("given")
    assert len(set(map(tuple, expected))) == 3
    for name in ("accelerate", "lightning", "lightning_reloading", "lightning_resumed"):
        assert epochs(name) == expected, name
    assert len(set(map(tuple, epochs("accelerate_alone")))) == 3


def test_manuals_examples_run(python, project):
    project.build(project.csv("id,city\n1,Oslo\n2,Lima\n"), name="trips", version="1.0.0")
    blocks = [b for b in (ROOT / "docs/reading.md").read_text().split("```") if "import DataLoader" in b]
    code = "\nprint('next')\n".join(block.removeprefix("python") for block in blocks)
    printed = subprocess.check_output([python, "-c", code], cwd=project.folder, env=environment(), text=True)
    assert ["tensor(" in each for each in printed.split("next")] == [True] * 3


def downloaded(model, name):
    """In a process of its own, as the tests' own reaches no address but loopback."""
    code = "import sys, huggingface_hub; print(huggingface_hub.hf_hub_download(*sys.argv[1:]))"
    return subprocess.check_output([sys.executable, "-c", code, model, name], text=True).strip()


def test_gpt2_and_t5_give_their_librarys_ids_with_any_number_of_workers(project):
    import sentencepiece
    import tokenizers

    gpt2, t5 = (
        downloaded("openai-community/gpt2", "tokenizer.json"),
        downloaded("google-t5/t5-small", "spiece.model"),
    )
    pages = {
        f"{page.stem}.txt": page.read_text() + "naïve 東京 😀 <|endoftext|>"
        for page in ROOT.glob("docs/*.md")
    }
    for name, text in pages.items():
        project.file(f"t/{name}", text)
    own = [
        steps.Tokenize("text", tokenizer=gpt2, eos=50256, special_tokens="parse"),
        steps.Tokenize("text", tokenizer=t5, special_tokens="text", output="t5", eos=1),
    ]
    rows = head(project.ordered(sources.Text(project.folder / "in/t", unit="file", steps=own)))
    bpe, pieces = tokenizers.Tokenizer.from_file(gpt2), sentencepiece.SentencePieceProcessor(t5)
    texts = [pages[name] for name in sorted(pages)]
    assert rows == [
        {"text": t, "tokens": [*bpe.encode(t).ids, 50256], "t5": [*pieces.encode(t), 1]} for t in texts
    ]

    source = sources.Text(project.folder / "in/t", steps=[own[0], steps.Pack("tokens", length=128, pad=0)])
    assert content_of(project.build(source, workers=1)) == content_of(project.build(source, workers=2))
