"""What Airflow learns about this provider through its entry point."""

from typing import Any

from airflow_tfrecord import __version__


def get_provider_info() -> dict[str, Any]:
    """Describe the provider to Airflow."""
    return {
        "package-name": "airflow-tfrecord",
        "name": "TFRecord",
        "description": "Build versioned, shuffled, sharded TFRecord datasets on Apache Beam.",
        "versions": [__version__],
        "operators": [{"integration-name": "TFRecord", "python-modules": ["airflow_tfrecord.operators"]}],
    }
