import os
import subprocess
from pathlib import Path

import tensorflow_datasets as tfds

from tests.support.building import load


def test_make_demo_builds_the_flights_and_ends_with_their_folder(tmp_path):
    environment = os.environ | {"DEMO_DIR": str(tmp_path)}
    command = ["make", "--no-print-directory", "demo"]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    folder = done.stdout.splitlines()[-1]
    splits = tfds.builder_from_directory(folder).info.splits
    assert splits["train"].num_examples + splits["test"].num_examples == 336_776
    assert round(splits["test"].num_examples / 336_776, 2) == 0.2
    assert {row["year"] for row in load(folder, "test[:100]")} == {2013}
    assert "tfds.load(" in done.stdout
