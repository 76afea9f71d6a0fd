"""`StreamingDataset` is public too. It is read as text, since only the system tests have PyTorch."""

import ast
from pathlib import Path

import airflow_tfrecord

RELEASED = {
    "__init__": "self, path, *, split=None, batch_size=32, shuffle=False, seed=0",
    "set_epoch": "self, epoch",
    "state_dict": "self, batches=None",
    "load_state_dict": "self, state",
}


def test_methods_keep_their_arguments():
    module = ast.parse(Path(airflow_tfrecord.__file__).with_name("pytorch.py").read_text())
    for argument in (node for node in ast.walk(module) if isinstance(node, ast.arg)):
        argument.annotation = None
    found = {
        node.name: ast.unparse(node.args) for node in ast.walk(module) if isinstance(node, ast.FunctionDef)
    }
    assert all(found[name].startswith(arguments) for name, arguments in RELEASED.items())
