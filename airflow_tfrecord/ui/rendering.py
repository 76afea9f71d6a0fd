"""Turning what a page shows into HTML that runs no script and fetches nothing."""

import base64
import hashlib
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from rich.filesize import decimal

from airflow_tfrecord.provider.page_urls import PAGE_PREFIX, airflow_path
from airflow_tfrecord.statistics import display
from airflow_tfrecord.ui.inventory import name_of
from airflow_tfrecord.ui.library import Dataset

_STYLE = files(__package__).joinpath("templates/style.css").read_text()
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; img-src data:; style-src 'sha256-{_STYLE_HASH}'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    ),
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def _link(dataset: Dataset, slug: str = "", page: str = "", /, **query: object) -> str:
    """Return the address of a dataset, of one of its versions, or of another ``page`` about them."""
    path = "/".join(filter(None, [page, dataset.link, slug]))
    return f"{airflow_path()}{PAGE_PREFIX}/{quote(path)}{'?' * bool(query)}{urlencode(query)}"


@jinja2.pass_context
def _here(context: Any, **changes: object) -> str:
    """Return the address of this page with other values in its query."""
    return "?" + urlencode(
        {name: value for name, value in (context["query_params"] | changes).items() if value}
    )


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.globals.update(style=Markup(_STYLE), display=display, link=_link, here=_here)
_templates.filters.update(
    size=decimal,
    count="{:,}".format,
    counted=lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
    change=lambda part: "+" * (part > 0) + "-" * (part < 0) + display.share(abs(part)),
    percent=lambda part: f"{100 * part:.2f}%",
    day="{:%Y-%m-%d %H:%M} UTC".format,
    version=name_of,
    segment=lambda text: quote(text, safe=""),
)


def render(request: Request, name: str, values: dict[str, Any], status: int = 200) -> HTMLResponse:
    """Fill in a template."""
    around = {
        "airflow": airflow_path(),
        "base": airflow_path() + PAGE_PREFIX,
        "query_params": dict(request.query_params),
    }
    return HTMLResponse(_templates.get_template(f"{name}.html").render(values | around), status, _HEADERS)
