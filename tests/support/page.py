"""The page without Airflow's login or a browser."""

from urllib.parse import urlencode, urljoin

from bs4 import BeautifulSoup
from fastapi import FastAPI
from fastapi.testclient import TestClient

from airflow_tfrecord.ui.app import app, may_read_assets


def open_client():
    app.dependency_overrides[may_read_assets] = lambda: None
    server = FastAPI()
    server.mount("/tfrecord", app)
    return TestClient(server)


class Shown:
    """One page, from which links can be followed."""

    def __init__(self, client, url="/tfrecord/", status=200):
        self._client, self.url, response = client, url, client.get(url)
        assert response.status_code == status, response.text.partition("<main>")[2]
        self.html = BeautifulSoup(response.text, "lxml")

    def text(self, selector="main"):
        return " ".join(self.texts(selector))

    def texts(self, selector):
        return [" ".join(each.get_text(" ").split()) for each in self.html.select(selector)]

    def go(self, url, status=200):
        return Shown(self._client, urljoin(self.url, url), status)

    def click(self, *texts, within="main"):
        links = [a for a in self.html.select(f"{within} a") if a.get_text().strip() == texts[0]]
        assert links, self.text()
        page = self.go(links[0]["href"])
        return page.click(*texts[1:]) if texts[1:] else page

    def submit(self, **values):
        form = self.html.select_one("form")
        fields = {field["name"]: field.get("value", "") for field in form.select("input")}
        fields |= {each["name"]: each.select_one("[selected]")["value"] for each in form.select("select")}
        return self.go(f"{form.get('action', '')}?{urlencode(fields | values)}")

    def card(self, name):
        """Return the selector of a feature's card."""
        return f"article:nth-of-type({self.texts('article h3 bdi').index(name) + 1})"
