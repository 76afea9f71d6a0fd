"""If one of these fails after an upgrade of Beam, mend engine/beam_compat.py before you raise its cap."""

import os
import sys
from types import ModuleType

import psutil
from apache_beam.internal import pickler
from apache_beam.internal.gcp import auth
from google.oauth2.credentials import Credentials

from airflow_tfrecord.engine import beam_compat
from airflow_tfrecord.engine.engine import Engine, Job


def test_forked_workers_serve_a_runner_that_has_no_port_and_has_no_connectors(tmp_path):
    def look_around(name):
        runner = psutil.Process(os.getppid())
        hosts = {each.laddr.ip for each in runner.net_connections() if each.status == psutil.CONN_LISTEN}
        is_forked = psutil.Process().cmdline() == runner.cmdline()
        # Python itself may load the empty namespace "google.cloud" as it starts.
        loaded = set(beam_compat.CONNECTOR_LIBRARIES) & set(sys.modules) - {"google.cloud"}
        (tmp_path / name).write_text(f"{hosts} {is_forked} {loaded}")

    with Engine(2) as engine:
        engine.run(Job("Looking", look_around, ["seen"], [1]))
    assert (tmp_path / "seen").read_text() == "set() True set()"


def test_beam_pickles_with_the_cloudpickle_that_is_told_what_to_send_by_value(monkeypatch):
    module = ModuleType("own_module")
    exec("def answer(): return 42", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    beam_compat.vendored_cloudpickle().register_pickle_by_value(module)
    try:
        pickled = pickler.dumps(module.answer)
    finally:
        beam_compat.vendored_cloudpickle().unregister_pickle_by_value(module)
    monkeypatch.delitem(sys.modules, module.__name__)
    assert pickler.loads(pickled)() == 42


def test_beam_submits_with_the_given_credentials_and_then_forgets_them():
    credentials, before = Credentials("token"), auth._Credentials._credentials
    with beam_compat.submitting_with(credentials):
        assert auth.get_service_credentials(None).get_google_auth_credentials() is credentials
    assert auth._Credentials._credentials is before
