"""What Airflow learns about this provider through its entry point."""

from typing import Any

from airflow_tfrecord.provider.full_install import is_slim
from airflow_tfrecord.spec.release import __version__

_OPTIONS = {
    "data_dir": "The TFDS data directory: a folder, or a gs:// or s3:// URL.",
    "ui_data_dirs": "Further data directories for the page to show, with commas between them.",
    "conn_id": "The Connection for data_dir.",
    "cache_dir": "Where encoded input is kept for later versions.",
    "workers": "The number of worker processes of Beam's local runner.",
    "worker_memory": "The bytes that each worker may use.",
    "runner": "The Beam runner: local, DaskRunner, PortableRunner or DataflowRunner.",
    "beam_options": "Beam's pipeline options for that runner, as a JSON object.",
    "python": "The interpreter of a full install, in which the tasks then do their work.",
}


def get_provider_info() -> dict[str, Any]:
    """Describe the provider to Airflow."""
    return {
        "package-name": "airflow-tfrecord",
        "name": "TFRecord",
        "description": "Build versioned, shuffled, sharded TFRecord datasets on Apache Beam.",
        "versions": [__version__],
        "operators": [{"integration-name": "TFRecord", "python-modules": ["airflow_tfrecord.operators"]}],
        "sensors": [{"integration-name": "TFRecord", "python-modules": ["airflow_tfrecord.sensors"]}],
        "triggers": [{"integration-name": "TFRecord", "python-modules": ["airflow_tfrecord.triggers"]}],
        "extra-links": [
            "airflow_tfrecord.operators.dataset.DatasetPageLink",
            "airflow_tfrecord.operators.jobs.DataflowJobLink",
        ],
        "config": {
            "tfrecord": {
                "description": "What the tasks of airflow-tfrecord use where a spec says nothing.",
                "options": {
                    name: {
                        "description": text,
                        "version_added": None,
                        "type": "string",
                        "example": None,
                        "default": "",
                        "sensitive": name == "beam_options",
                    }
                    for name, text in _OPTIONS.items()
                },
            }
        },
    }


def get_slim_provider_info() -> dict[str, Any]:
    """Describe it under the slim distribution's name. Beside the full one, add nothing a second time."""
    info = get_provider_info()
    kept = info if is_slim() else {key: info[key] for key in ("name", "description", "versions")}
    return kept | {"package-name": "airflow-tfrecord-slim"}
