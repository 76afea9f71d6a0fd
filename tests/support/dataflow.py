"""A stand-in for Dataflow's REST API. It runs the staged pipeline on Beam's local runner when told to."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from airflow_tfrecord.storage.location import Location

ACTIVE = ("JOB_STATE_RUNNING", "JOB_STATE_CANCELLING")


class Dataflow(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.jobs, self.errors, self.tokens = {}, {}, set()
        self.on_create = lambda job_id: None
        self.fault = lambda method: None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def options(self, root):
        return {
            "project": "shop-project",
            "region": "europe-west1",
            "temp_location": f"{root}/temp",
            "sdk_container_image": "registry.example/workers:1",
            "sdk_location": "container",
            # Beam speaks REST only to an endpoint with this name.
            "dataflow_endpoint": f"http://localhost:{self.server_port}",
        }

    def states(self):
        return [job["currentState"].removeprefix("JOB_STATE_") for job in self.jobs.values()]

    def work(self, job_id=None):
        """Do what the service's workers would."""
        from apache_beam.options.pipeline_options import PipelineOptions
        from apache_beam.portability import python_urns
        from apache_beam.portability.api import beam_runner_api_pb2
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner

        job = self.jobs[job_id or list(self.jobs)[-1]]
        staged = job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]
        pipeline = beam_runner_api_pb2.Pipeline.FromString(Location.parse(staged).read())
        for environment in pipeline.components.environments.values():
            environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        try:
            FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([]))
            job["currentState"] = "JOB_STATE_DONE"
        except Exception as error:
            self.errors[job["id"]] = str(error)
            job["currentState"] = "JOB_STATE_FAILED"

    def answer(self, method, path, body):
        job_id, messages = re.search(r"/jobs(?:/([^/]+))?(/messages)?$", path).groups()
        active = [job for job in self.jobs.values() if job["currentState"] in ACTIVE]
        if method == "POST":
            if any(job["name"] == body["name"] for job in active):
                return 409, {
                    "error": {"code": 409, "message": "There is already an active job with this name."}
                }
            job_id = f"2026-01-02_00_00_00-{len(self.jobs)}"
            self.jobs[job_id] = body | {"id": job_id, "currentState": "JOB_STATE_RUNNING"}
            self.on_create(job_id)
        if job_id is None:
            return 200, {"jobs": active}
        if messages:
            return 200, {"jobMessages": [{"messageText": self.errors.get(job_id, "")}]}
        if method == "PUT":
            assert body["requestedState"] in ("JOB_STATE_CANCELLED", 5)
            self.jobs[job_id]["currentState"] = "JOB_STATE_CANCELLED"
        return 200, self.jobs[job_id]


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.tokens.add(self.headers.get("authorization"))
        fault = self.server.fault(self.command)
        if isinstance(fault, int):
            status, reply = fault, {"error": {"code": fault, "message": "Refused"}}
        else:
            status, reply = self.server.answer(
                self.command, urlsplit(self.path).path, json.loads(body or "{}")
            )
        data = json.dumps(reply).encode()
        self.send_response(400 if fault == "lost" else status)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = handle_any

    def log_message(self, *arguments):
        pass
