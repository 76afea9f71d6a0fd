"""The manual's examples run, and its links lead somewhere."""

import dataclasses
import json
import re
import shlex
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import apache_beam as beam
import pytest
import soundfile
import tensorflow_datasets as tfds
from airflow.sdk import DAG
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from click.testing import CliRunner

import airflow_tfrecord
from airflow_tfrecord import operators
from airflow_tfrecord.cli import main
from airflow_tfrecord.task_groups import BuildDatasetGroup
from tests.support.images import picture
from tests.support.tokenizer import TEXTS, tokenizer_json

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def given(folder):
    """What the examples take for granted."""
    names = {
        name: getattr(module, name) for module in (airflow_tfrecord, operators) for name in module.__all__
    }
    spec = names["DatasetSpec"](
        name="trips", version="1.0.0", splits={"train": names["sources"].CSV("trips.csv")}
    )
    return names | {
        "__file__": str(folder / "dag.py"),
        "DAG": DAG,
        "BuildDatasetGroup": BuildDatasetGroup,
        "Path": Path,
        "dataclass": dataclass,
        "datetime": datetime,
        "beam": beam,
        "tfds": tfds,
        "runner": FnApiRunner(),
        "read_train": beam.Create([(1, {"x": 1})]),
        "read_test": beam.Create([(2, {"x": 2})]),
        "spec": spec,
        "prepare": operators.PrepareDatasetOperator(task_id="prepare", spec=spec),
        "train": lambda path: None,
    }


def write_text_and_media():
    tokenizer_json("tokenizer.json")
    Path("documents.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in TEXTS * 2))
    for folder in ("photos", "clips/yes"):
        Path(folder).mkdir(parents=True)
    Path("photos/a.jpg").write_bytes(picture("JPEG"))
    Path("instances.json").write_text(json.dumps({"images": [{"id": 1, "file_name": "a.jpg"}]}))
    soundfile.write("clips/yes/a.flac", [0.0, 0.5], 8000)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIRFLOW__TFRECORD__DATA_DIR", "data")
    [table] = [
        code for kind, code in BLOCK.findall((ROOT / "docs/quickstart.md").read_text()) if kind == "csv"
    ]
    Path("trips.csv").write_text(table)
    Path("specs").mkdir()
    write_text_and_media()
    with DAG("manual"):
        scope = given(tmp_path)
        for kind, code in BLOCK.findall(page.read_text()):
            # tests/system/test_pytorch.py runs those that need PyTorch.
            if kind == "python" and "import DataLoader" not in code:
                exec(compile(code, page.name, "exec"), scope)
            elif kind == "yaml":
                Path("specs/example.yaml").write_text(code)
                assert airflow_tfrecord.load_spec("specs/example.yaml").name in code
            for line in code.replace("\\\n", "").splitlines() if kind == "bash" else ():
                words = shlex.split(line, comments=True)
                if words[0] == "airflow-tfrecord" and "://" in line:
                    # There is no such bucket, but its flags can be checked.
                    main.commands[words[1]].make_context(words[1], words[2:])
                elif words[0] == "airflow-tfrecord":
                    result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
                    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_reference_has_every_flag_and_setting():
    text = (ROOT / "docs/reference.md").read_text()
    options = [
        option for command in main.commands.values() for option in command.params if option.opts[0][0] == "-"
    ]
    assert [o.name for o in options if not any(flag in text for flag in [*o.opts, *o.secondary_opts])] == []
    names = [field.name for field in dataclasses.fields(airflow_tfrecord.DatasetSpec)]
    assert [name for name in names if f"`{name}`" not in text] == []
