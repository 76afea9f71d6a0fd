"""Chat beside transformers, on the tokenizer of a real instruction model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_tfrecord import steps

pytestmark = pytest.mark.engine("in_process")

DOWNLOAD = """
import huggingface_hub
model = "HuggingFaceTB/SmolLM2-135M-Instruct"
print(huggingface_hub.snapshot_download(model, allow_patterns=["tokenizer*", "special*"]))
"""
# Prints the ids with the model's own template, and the mask that the same template gives once it has marks.
REFERENCE = r"""
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
said = "message['content'] + '<|im_end|>' + '\n'}}"
marked = tokenizer.chat_template.replace(said, "''}}{% if message.role == 'assistant' %}{% generation %}"
    "{{ message.content + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ message.content + '<|im_end|>' }}{% endif %}{{ '\n' }}")
open(sys.argv[2], "w").write(marked)
for messages in json.load(sys.stdin):
    ids = tokenizer.apply_chat_template(messages, return_dict=True)["input_ids"]
    found = tokenizer.apply_chat_template(
        messages, chat_template=marked, return_dict=True, return_assistant_tokens_mask=True
    )
    assert found["input_ids"] == ids and any(found["assistant_masks"])
    print(json.dumps({"tokens": ids, "loss_mask": found["assistant_masks"]}))
"""
TEXTS = [
    "Hi",
    "assistant",
    "  two spaces, and a line\n",
    "\n\nnaïve 東京 😀",
    "{{ 7 * 7 }}",
    "def f():\n\treturn 1",
]


def test_the_ids_and_the_mask_are_those_of_transformers(project, tmp_path):
    uv, python = Path(sys.executable).with_name("uv"), tmp_path / "venv/bin/python"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--python", python, "transformers", "jinja2"], check=True
    )
    model = subprocess.check_output([python, "-c", DOWNLOAD], text=True).strip()
    conversations = [
        [{"role": "system", "content": "Be brief."}] * (first % 2)
        + [
            {"role": ("user", "assistant")[n % 2], "content": TEXTS[(first + n) % len(TEXTS)]}
            for n in range(turns)
        ]
        for first in range(len(TEXTS))
        for turns in (2, 5)
    ]
    command = [python, "-c", REFERENCE, model, marked := tmp_path / "marked.jinja"]
    expected = list(
        map(
            json.loads,
            subprocess.check_output(command, input=json.dumps(conversations), text=True).splitlines(),
        )
    )
    lines = "\n".join(json.dumps({"messages": each}) for each in conversations)
    for template in (None, marked):
        chat = steps.Chat("messages", tokenizer=f"{model}/tokenizer.json", template=template)
        assert project.rows(project.jsonl(lines, steps=[chat])) == expected
