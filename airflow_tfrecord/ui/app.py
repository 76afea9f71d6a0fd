"""The routes. All of them need Airflow's login and the permission to read assets."""

import base64
import hashlib
from importlib.resources import files
from typing import Annotated, Any
from urllib.parse import quote

import jinja2
from airflow.api_fastapi.core_api.security import requires_access_asset
from fastapi import Depends, FastAPI, Query, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from rich.filesize import decimal
from starlette.exceptions import HTTPException

from airflow_tfrecord.errors import DatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.provider.hooks import use_connections
from airflow_tfrecord.provider.page_urls import PAGE_PREFIX, airflow_path
from airflow_tfrecord.spec.dataset import VERSION
from airflow_tfrecord.statistics import display
from airflow_tfrecord.ui import pages
from airflow_tfrecord.ui.library import Dataset

_STYLE = files(__package__).joinpath("templates/style.css").read_text()
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    # No script can run, and nothing can be fetched.
    "Content-Security-Policy": (
        f"default-src 'none'; img-src data:; style-src 'sha256-{_STYLE_HASH}'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_REFUSALS = {
    401: "Log in to Airflow to see this page.",
    403: "This page needs the permission to read assets.",
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.globals.update(style=Markup(_STYLE), display=display)
_templates.filters.update(
    size=decimal,
    count="{:,}".format,
    day="{:%Y-%m-%d %H:%M} UTC".format,
    segment=lambda text: quote(text, safe=""),
)

app = FastAPI(
    openapi_url=None, dependencies=[Depends(requires_access_asset(method="GET")), Depends(use_connections)]
)


@app.get("/")
def home() -> HTMLResponse:
    """Show the datasets."""
    return _page("home", pages.home_page())


@app.get("/{key}/{name}")
@app.get("/{key}/{name}/{rest:path}")
def dataset_or_version(
    request: Request, key: str, name: str, split: str | None = None, page: Annotated[int, Query(ge=0)] = 0
) -> HTMLResponse:
    """Show ``NAME[/CONFIG]`` or ``NAME[/CONFIG]/VERSION``."""
    parts = [part for part in request.path_params.get("rest", "").split("/") if part]
    version = parts.pop() if parts and VERSION.fullmatch(parts[-1]) else None
    dataset = Dataset.at(key, name, "/".join(parts) or None)
    if version:
        return _page("version", pages.version_page(dataset, version, split))
    return _page("dataset", pages.dataset_page(dataset, page))


@app.exception_handler(DatasetError)
def _cannot_show(request: Request, error: DatasetError) -> HTMLResponse:
    status = 404 if isinstance(error, MissingInputError | InvalidSpecError) else 500
    return _page("message", {"message": str(error)}, status)


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> HTMLResponse:
    message = _REFUSALS.get(error.status_code, "There is no such page.")
    return _page("message", {"message": message, "log_in": error.status_code in _REFUSALS}, error.status_code)


def _page(name: str, values: dict[str, Any], status: int = 200) -> HTMLResponse:
    paths = {"airflow": airflow_path(), "base": airflow_path() + PAGE_PREFIX}
    return HTMLResponse(_templates.get_template(f"{name}.html").render(values | paths), status, _HEADERS)
