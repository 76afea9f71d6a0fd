"""
The DAG that takes the place of a wrong file's.

Airflow records an import error only for a whole Python file, and then drops all of that file's DAGs.
"""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.provider.sdk import DAG, AirflowFailException, BaseOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

TAG = "invalid-spec"
_LONGEST_DESCRIPTION = 1000


class InvalidSpecOperator(BaseOperator):
    """Fails with the file's error, so that each run that is due raises the usual alerts."""

    def __init__(self, *, error: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.error = error

    def execute(self, context: Context) -> None:
        raise AirflowFailException(self.error)


def stand_in(arguments: Mapping[str, Any], error: str) -> DAG:
    """Return a DAG with these arguments that shows an error, and whose runs fail with it."""
    shown = {
        "description": textwrap.shorten(error, _LONGEST_DESCRIPTION),
        # As a block of code, whatever it quotes of the file.
        "doc_md": "This DAG's spec is wrong.\n\n" + textwrap.indent(error, "    "),
        "tags": [*(arguments.get("tags") or ()), TAG],
    }
    with DAG(**{**arguments, **shown}) as dag:
        InvalidSpecOperator(task_id="invalid_spec", error=error)
    return dag
