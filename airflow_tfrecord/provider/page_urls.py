"""Where the pages are. Tasks and the menu link to them, without importing the pages themselves."""

from contextlib import suppress
from urllib.parse import quote, urlencode, urlsplit

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider.sdk import conf
from airflow_tfrecord.provider.site_defaults import data_dir_and_connection, setting
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.location import Location

PAGE_PREFIX = "/tfrecord"


def airflow_path() -> str:
    """Return the path under which Airflow's UI is served, without its last slash."""
    return urlsplit(conf.get("api", "base_url", fallback=None) or "").path.rstrip("/")


def shown_data_dirs() -> list[Location]:
    """Return the data dirs that the page shows."""
    paths = [setting("data_dir") or "", *(setting("ui_data_dirs") or "").split(",")]
    found = [Location.parse(*data_dir_and_connection(path, None)) for path in map(str.strip, paths) if path]
    return list({location.url: location for location in found}.values())


def page_key(data_dir: Location) -> str:
    """Name a data dir in the page's URLs."""
    return content_hash(data_dir.url)[:8]


def page_of(version_dir: Location, *, has_config: bool) -> str:
    """Return the path of a version's page. It names a data dir that may not be shown, for the message."""
    data_dir = (version_dir.parent if has_config else version_dir).parent.parent
    path = f"{airflow_path()}{PAGE_PREFIX}/{page_key(data_dir)}/{quote(data_dir.relative(version_dir.url))}"
    # A link must never fail a task, and the API server's settings may differ from the worker's.
    with suppress(InvalidSpecError):
        if data_dir.url in (shown.url for shown in shown_data_dirs()):
            return path
    return f"{path}?{urlencode({'data_dir': data_dir.url})}"
