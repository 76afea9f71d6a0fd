"""The routes. All of them need Airflow's login and the permission to read assets."""

from typing import Annotated
from urllib.parse import quote

from airflow.api_fastapi.core_api.security import requires_access_asset
from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from airflow_tfrecord.errors import DatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.provider.hooks import use_connections
from airflow_tfrecord.provider.page_urls import PAGE_PREFIX, airflow_path, page_key
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.ui.inventory import SLUG
from airflow_tfrecord.ui.library import Dataset, NotShownError
from airflow_tfrecord.ui.pages.compare import compare_page
from airflow_tfrecord.ui.pages.dataset import dataset_page
from airflow_tfrecord.ui.pages.history import history_page
from airflow_tfrecord.ui.pages.home import Column, home_page
from airflow_tfrecord.ui.pages.values import values_page
from airflow_tfrecord.ui.pages.version import version_page
from airflow_tfrecord.ui.rendering import render

_REFUSALS = {
    401: "Log in to Airflow to see this page.",
    403: "This page needs the permission to read assets.",
}

PageNumber = Annotated[int, Query(ge=0, le=1_000_000)]
may_read_assets = requires_access_asset(method="GET")

app = FastAPI(
    openapi_url=None,
    redirect_slashes=False,
    dependencies=[Depends(may_read_assets), Depends(use_connections)],
)


@app.get("/")
def home(
    request: Request, q: str = "", sort: Column = "name", reverse: bool = False, page: PageNumber = 0
) -> HTMLResponse:
    """Show the datasets."""
    return render(request, "home", home_page(q, sort, reverse, page))


@app.get("/compare/{key}/{title:path}")
def compare(
    request: Request,
    key: str,
    title: str,
    after: str,
    before: str | None = None,
    split: str | None = None,
    page: PageNumber = 0,
) -> HTMLResponse:
    """Show what has changed between two versions of ``NAME[/CONFIG]``."""
    return render(request, "compare", compare_page(Dataset.at(key, title), before, after, split, page))


@app.get("/history/{key}/{title:path}")
def history(request: Request, key: str, title: str, page: PageNumber = 0) -> HTMLResponse:
    """Show what has been done to the versions of ``NAME[/CONFIG]``."""
    return render(request, "history", history_page(Dataset.at(key, title), page))


@app.get("/values/{key}/{title:path}/{slug}")
def values(
    request: Request,
    key: str,
    title: str,
    slug: str,
    split: str,
    feature: str,
    q: str = "",
    page: PageNumber = 0,
) -> HTMLResponse:
    """Show the values of one feature."""
    return render(request, "values", values_page(Dataset.at(key, title), slug, split, feature, q, page))


@app.get("/{key}/{path:path}")
def dataset_or_version(
    request: Request, key: str, path: str, split: str | None = None, page: PageNumber = 0
) -> HTMLResponse:
    """Show ``NAME[/CONFIG]`` or ``NAME[/CONFIG]/VERSION``."""
    title, _, slug = path.strip("/").rpartition("/")
    if SLUG.fullmatch(slug):
        return render(request, "version", version_page(Dataset.at(key, title), slug, split, page))
    return render(request, "dataset", dataset_page(Dataset.at(key, path), page))


@app.exception_handler(NotShownError)
def _not_shown(request: Request, error: NotShownError) -> HTMLResponse:
    given = request.query_params.get("data_dir", "")
    return render(
        request, "not_shown", {"data_dir": given if page_key(Location(given)) == str(error) else ""}, 404
    )


@app.exception_handler(DatasetError)
def _cannot_show(request: Request, error: DatasetError) -> HTMLResponse:
    status = 404 if isinstance(error, MissingInputError | InvalidSpecError) else 500
    return render(request, "message", {"message": str(error)}, status)


@app.exception_handler(RequestValidationError)
def _not_understood(request: Request, error: RequestValidationError) -> HTMLResponse:
    names = ", ".join(str(each["loc"][-1]) for each in error.errors())
    return render(
        request, "message", {"message": f"This address has a wrong or missing value for: {names}."}, 422
    )


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> HTMLResponse:
    message = _REFUSALS.get(error.status_code, "There is no such page.")
    here = f"{quote(request.url.path)}{'?' * bool(request.url.query)}{request.url.query}"
    log_in = airflow_path() + here[here.find(PAGE_PREFIX) :] if error.status_code == 401 else ""
    return render(request, "message", {"message": message, "log_in": log_in}, error.status_code)
