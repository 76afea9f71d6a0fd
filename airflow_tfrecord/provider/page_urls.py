"""Where the pages are. Tasks and the menu link to them, without importing the pages themselves."""

from urllib.parse import quote, urlsplit

from airflow_tfrecord.provider.sdk import conf
from airflow_tfrecord.storage.checked import fingerprint
from airflow_tfrecord.storage.location import Location

PAGE_PREFIX = "/tfrecord"


def airflow_path() -> str:
    """Return the path under which Airflow's UI is served, without its last slash."""
    return urlsplit(conf.get("api", "base_url", fallback=None) or "").path.rstrip("/")


def page_key(data_dir: Location) -> str:
    """Name a data dir in the page's URLs."""
    return fingerprint(data_dir.url)[:8]


def page_of(version_dir: Location, *, has_config: bool) -> str:
    """Return the path of a version's page."""
    data_dir = (version_dir.parent if has_config else version_dir).parent.parent
    return f"{airflow_path()}{PAGE_PREFIX}/{page_key(data_dir)}/{quote(data_dir.relative(version_dir.url))}"
