"""Each task pays for its own imports, so a stage loads only what it uses."""

import pickle
import subprocess
import sys

HEAVY = {"apache_beam", "duckdb", "numpy", "pyarrow", "tensorflow", "tensorflow_datasets"}
_TASK = """
import pickle, sys
from airflow_tfrecord.tasks import building, publishing
from airflow_tfrecord.tasks.task import Start, Task

with open("given", "rb") as file:
    given = pickle.load(file)
result = {call}
with open("given", "wb") as file:
    pickle.dump(result, file)
print(*sys.modules)
"""
TASKS = {
    "building.prepare(Task(), (given, Start('run', 'try')))": HEAVY - {"apache_beam", "tensorflow"},
    "building.encode(Task(), given, 'train')": {"apache_beam", "duckdb", "numpy", "pyarrow"},
    "building.plan(Task(), given)": set(),
    "building.write(Task(), given)": {"apache_beam", "numpy", "pyarrow"},
    "building.finalize(Task(), given)": set(),
    "publishing.publish(Task(), [given], None, ('dag', 'run', 'task'))": {
        "numpy",
        "pyarrow",
        "tensorflow_datasets",
    },
}


def test_tasks_import_only_what_they_need(project):
    spec = project.spec(project.parquet({"x": [1, 2]}))
    (project.folder / "given").write_bytes(pickle.dumps(spec))
    for call, needed in TASKS.items():
        command = [sys.executable, "-c", _TASK.format(call=call)]
        done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert HEAVY.intersection(done.stdout.split()) <= needed, call
