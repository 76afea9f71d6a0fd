"""Asking each data dir for its folders, without letting one that does not answer hold up the others."""

import os
import threading
from concurrent.futures import Future, wait

from airflow_tfrecord.errors import DatasetError
from airflow_tfrecord.storage.location import Location

SECONDS_AMONG_OTHERS, SECONDS_ALONE = 2, 20
# A store goes on retrying for minutes, so a later visit waits for the same request.
_asked: dict[str, Future[list[str]]] = {}


def folders_in(roots: list[Location], notices: list[str]) -> dict[Location, list[str]]:
    """Return the names of the folders in each data dir that answers in time. Each other one gets a notice."""
    answers, found = list(map(_ask, roots)), {}
    wait(answers, seconds := SECONDS_AMONG_OTHERS if roots[1:] else SECONDS_ALONE)
    for root, answer in zip(roots, answers, strict=True):
        if not answer.done():
            notices.append(f"{root} did not answer within {seconds} seconds, so its datasets are not shown.")
        elif isinstance(error := answer.exception(), DatasetError):
            notices.append(f"{root} cannot be read. {error}")
        elif answer.result() or not root.is_local or os.path.isdir(root.url):
            found[root] = answer.result()
        else:
            notices.append(f"{root} does not exist on the machine of Airflow's API server.")
    return found


def _ask(root: Location) -> Future[list[str]]:
    if (pending := _asked.get(root.url)) and not pending.done():
        return pending
    answer = _asked[root.url] = Future()

    def run() -> None:
        try:
            answer.set_result(root.folder_names())
        except Exception as error:
            answer.set_exception(error)

    # The threads of a pool would keep the server from ending.
    threading.Thread(target=run, daemon=True).start()
    return answer
