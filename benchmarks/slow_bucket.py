"""A read-only S3 server that holds very many keys, which an emulator cannot, and takes its time to answer."""

import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_PAGE_SIZE = 1000
_OBJECT = (
    "<Contents><Key>{}</Key><Size>{}</Size><ETag>e</ETag>"
    "<LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>"
)
# It sorts after every character of a key.
_LAST = "\x7f"


class SlowBucket(ThreadingHTTPServer):
    """It counts its ``requests``, and waits ``delay`` seconds before each. Processes share both."""

    request_queue_size = 128

    def __init__(self, objects: Mapping[str, bytes], delay: Any, requests: Any) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.delay, self.requests = objects, delay, requests
        self._keys = sorted(objects)

    def listing(self, prefix: str, after: str) -> bytes:
        """List one page of what lies directly in a folder."""
        entries: list[str] = []
        at = max(bisect_left(self._keys, prefix), bisect_right(self._keys, after))
        while at < len(self._keys) and (key := self._keys[at]).startswith(prefix):
            if len(entries) == _PAGE_SIZE:
                entries.append(f"<NextContinuationToken>{self._keys[at - 1]}</NextContinuationToken>")
                break
            name, is_folder, _ = key.removeprefix(prefix).partition("/")
            if is_folder:
                entries.append(f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>")
                at = bisect_left(self._keys, f"{prefix}{name}/{_LAST}")
            else:
                entries.append(_OBJECT.format(key, len(self.objects[key])))
                at += 1
        return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: SlowBucket

    def do_GET(self) -> None:
        with self.server.requests.get_lock():
            self.server.requests.value += 1
        time.sleep(self.server.delay.value)
        url = urlsplit(self.path)
        query, key = dict(parse_qsl(url.query)), unquote(url.path).lstrip("/").partition("/")[2]
        after = query.get("continuation-token") or query.get("start-after", "")
        body = self.server.objects.get(key) if key else self.server.listing(query["prefix"], after)
        status, body = (404, b"") if body is None else (200, body)
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("range", "")):
            body = body[int(wanted[1]) : int(wanted[2]) + 1 if wanted[2] else None]
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.send_header("etag", "e")
        self.send_header("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass
