"""
Lets the page know who is logged in, on Airflow 3.0 and 3.1.0.

Their UI keeps the token in the browser's storage and sends it in a header, which a link cannot do. Later
releases keep it in a cookie. Airflow still checks the token on every request.
"""

from typing import Any

from airflow_tfrecord.provider.page_urls import PAGE_PREFIX, airflow_path
from airflow_tfrecord.provider.sdk import conf

_COOKIE = "tfrecord_token"


class PageLogin:
    """Middleware that keeps the token of the UI's requests in a cookie, which only the page is sent."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from starlette.datastructures import MutableHeaders
        from starlette.requests import Request

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, path = Request(scope), scope["path"].removeprefix(airflow_path())
        kind, _, token = request.headers.get("authorization", "").partition(" ")
        is_secure = "https" in (scope["scheme"], (conf.get("api", "base_url", fallback=None) or "")[:5])
        cookie = None
        if path.startswith(f"{PAGE_PREFIX}/") and not kind and _COOKIE in request.cookies:
            MutableHeaders(scope=scope)["authorization"] = f"Bearer {request.cookies[_COOKIE]}"
        elif path.startswith("/ui/") and kind == "Bearer":
            cookie = _cookie(token, is_secure)
        elif path == "/api/v2/auth/logout":
            cookie = _cookie("", is_secure)

        async def send_with_cookie(message: Any) -> None:
            if cookie and message["type"] == "http.response.start" and message["status"] < 400:
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        return await self._app(scope, receive, send_with_cookie)


def _cookie(token: str, is_secure: bool) -> str:
    """Return the header that sets the cookie or, without a token, deletes it."""
    from starlette.responses import Response

    (response := Response()).set_cookie(
        _COOKIE,
        token,
        max_age=None if token else 0,
        path=airflow_path() + PAGE_PREFIX,
        secure=is_secure,
        httponly=True,
    )
    return response.headers["set-cookie"]
