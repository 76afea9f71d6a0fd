"""The engines that a test can ask for, with ``pytest.mark.engine(NAME)``."""

import pickle

from airflow_tfrecord.engine import pickling
from airflow_tfrecord.engine.engine import Engine


class InProcessEngine(Engine):
    """
    Does every job in the test's own process, with no pipeline around it, which is five times as fast.

    What would go to a worker is still pickled.
    """

    def expect(self, sizes):
        pass

    def run(self, job):
        work, items = job.work, job.items
        if not job.is_bookkeeping:
            work, items = pickle.loads(pickling.dumps(work)), pickle.loads(pickle.dumps(items))
        for item in items:
            work(item)

    def run_pipeline(self, title, expand, key):
        from airflow_tfrecord.engine.local.run import run_locally

        run_locally(pickling.dumps(expand), {})


ENGINES = {"beam": Engine, "in_process": InProcessEngine}
