"""Real Chromium, which can reach only loopback."""

import shutil
from contextlib import contextmanager
from urllib.parse import quote_plus

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def logged_in(airflow, user, **options):
    """Yield a tab that shows Airflow's home page."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        context = browser.new_context(**options)
        context.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page = context.new_page()
        page.goto(airflow.url)
        for field in ("username", "password"):
            page.fill(f"input[name={field}]", user)
        with page.expect_response(lambda response: "/ui/" in response.url and response.ok):
            page.click("[type=submit]")
        yield page


def client_of(airflow, user=None):
    client = httpx.Client(base_url=airflow.url, trust_env=False, timeout=60)
    if user:
        token = client.post("/auth/token", json={"username": user, "password": user}).json()["access_token"]
        client.headers["Authorization"] = f"Bearer {token}"
    return client


def told_by(response):
    """Return a page without the address that was asked for, which its link to the login repeats."""
    return response.text.replace(quote_plus(response.request.url.raw_path.decode()), "")


def routes_of(version, feature):
    """Return an address of each kind, given that of a version."""
    dataset, _, name = version.removeprefix("/tfrecord/").rpartition("/")
    paths = [
        "",
        dataset,
        f"{dataset}/{name}",
        f"history/{dataset}",
        f"compare/{dataset}?before={name}&after={name}",
    ]
    return [
        f"/tfrecord/{path}" for path in [*paths, f"values/{dataset}/{name}?split=train&feature={feature}"]
    ]
