"""How the Airflow of a full install, which serves only hooks, finds what the task's Airflow knows."""

from airflow.secrets import BaseSecretsBackend

from airflow_tfrecord.provider.full_install.child import look_up
from airflow_tfrecord.provider.full_install.messages import Wanted


class TaskBackend(BaseSecretsBackend):
    """Asks the task over their private socket, so that no secret is in a file or the environment."""

    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> str | None:
        return look_up(Wanted(True, conn_id))

    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        return look_up(Wanted(False, key))
