"""Executing a DAG's tasks in this process, with XComs that pass through JSON."""

import copy
import json
from types import SimpleNamespace

import pytest
from airflow.providers.common.compat.sdk import DAG

from airflow_tfrecord.task_groups import BuildDatasetGroup


class Run:
    def __init__(self, dag, ds="2026-01-02", conf=None):
        self.dag, self.ds, self.xcoms, self.events, self.pushed = dag, ds, {}, [], {}
        self.running, self.deferred_with, self.conf, self.aliases = None, {}, conf or {}, []

    def task(self, task_id, dies_at_the_end=False, resumed_by=None):
        task, events = copy.copy(self.dag.get_task(task_id)), []
        ti = SimpleNamespace(dag_id=self.dag.dag_id, run_id=self.ds, task_id=task_id, max_tries=0)
        ti.xcom_push = lambda key, value: self.pushed.update({(task_id, key): value})

        def outlet(_, alias):
            assert alias in task.outlets
            self.aliases.append(alias.name)
            return SimpleNamespace(add=lambda asset, extra: events.append((asset.uri, extra)))

        dag_run = SimpleNamespace(start_date=None, conf=self.conf)
        context = {"ti": ti, "task": task, "dag_run": dag_run, "ds": self.ds}
        context["outlet_events"] = type("Outlets", (), {"__getitem__": outlet})()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                type(task.output),
                "resolve",
                lambda arg, *_, **__: (
                    json.loads(self.xcoms[arg.operator.task_id])
                    if arg.key == "return_value"
                    else self.pushed[arg.operator.task_id, arg.key]
                ),
            )
            task.render_template_fields(context)
        self.running = task
        result = (
            task.execute_complete(context, resumed_by, **self.deferred_with)
            if resumed_by
            else task.execute(context)
        )
        self.xcoms[task_id] = json.dumps(result)
        if not dies_at_the_end:
            self.events += events
            callbacks = task.on_success_callback or []
            for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
                callback(context)
        return json.loads(self.xcoms[task_id])

    def all(self):
        return {task.task_id: self.task(task.task_id) for task in self.dag.topological_sort()}


def grouped(spec, group=None, **options):
    with DAG("grouped", **options) as dag:
        BuildDatasetGroup(group_id="g", spec=spec, **group or {})
    return dag
