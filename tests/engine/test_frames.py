import subprocess
import sys

# Each threshold starts the collection at another allocation, and some of them inside the call.
PROFILED_WORKER = """
import gc, sys, threading
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.storage.location import Location

WorkerContext(folder=Location(sys.argv[1])).open().enter()
for _ in range(20):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
for threshold in range(1, 40):
    gc.collect(0)
    gc.set_threshold(threshold)
    garbage = [threading.local()]
    garbage.append(garbage)
    del garbage
    (lambda: sys._current_frames())()
print(len(sys._current_frames()), gc.isenabled())
"""


def test_profiling_a_worker_does_not_deadlock_it(tmp_path):
    command = [sys.executable, "-c", PROFILED_WORKER, tmp_path]
    assert subprocess.run(command, capture_output=True, text=True, timeout=60).stdout == "21 True\n"
