"""A thin layer in front of a storage emulator: it enforces what the emulator ignores, and injects faults."""

import http.client
import json
import re
import socket
import threading
from contextlib import closing, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

PAGE_SIZE = 7


class Request(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    def mentions(self, text):
        return text in unquote(self.target) or text.encode() in self.body[:600]


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes


class Front(ThreadingHTTPServer):
    """
    `fault` is asked about each request. It returns nothing, a status, a reply, "cut" to drop the connection
    before the request is served, "half" to drop it in the middle of the reply, or "lost" to drop the reply.
    "unsized" is like "half" for a reply that does not state its length, so that HTTP takes it for whole.
    """

    request_queue_size = 128

    def __init__(self, backend_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._backend_port = backend_port
        # One request at a time makes checking a precondition and acting on it one step.
        self.lock = threading.Lock()
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.fault = lambda request: None
        self.requests = []
        self.sent = []
        self.credentials = {}
        self.folders = None

    def bytes_sent_to(self, secret):
        return sum(size for authorization, size in self.sent if secret in authorization)

    def handle_error(self, request, client_address):
        """Clients are killed in the middle of requests on purpose."""

    def forward(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self._backend_port)
        connection.request(request.method, request.target, request.body, request.headers)
        response = connection.getresponse()
        reply = Reply(response.status, {k.lower(): v for k, v in response.getheaders()}, response.read())
        connection.close()
        return reply

    def is_allowed(self, request):
        """A bucket in `credentials` serves only requests that carry its secret."""
        needed = [secret for bucket, secret in self.credentials.items() if f"/{bucket}" in request.path]
        has_secrets = all(secret in request.headers.get("authorization", "") for secret in needed)
        return has_secrets and (self.folders is None or self._stays_in_folders(request))

    def _stays_in_folders(self, request):
        """Only objects in `folders` can be listed or used, as with a policy on a prefix."""
        names = self.names_in(request)
        return all(name.startswith(tuple(self.folders)) for name in names)


class GCSFront(Front):
    def __init__(self, backend_port):
        super().__init__(backend_port)
        self._finished_uploads = {}

    def refusal(self, status, message=None):
        error = {"error": {"code": status, "message": message or f"Refused with {status}"}}
        return Reply(status, {"content-type": "application/json"}, json.dumps(error).encode())

    def names_in(self, request):
        if "upload_id" in request.query or request.path.startswith("/token/"):
            return []
        if "uploadType" in request.query:
            return [json.loads(re.search(rb"\{.*\}", request.body)[0])["name"]]
        return list(map(unquote, re.findall(r"/o/([^/]+)", request.path))) or [
            request.query.get("prefix", "")
        ]

    def serve(self, request):
        query = request.query
        if request.path.startswith("/token/"):
            token = {"access_token": request.path.removeprefix("/token/"), "expires_in": 3600}
            return Reply(200, {"content-type": "application/json"}, json.dumps(token).encode())
        if "upload_id" in query:
            return self._chunk(request, query["upload_id"])
        match = re.search(r"/b/([^/]+)/o(?:/([^/]+))?", request.path)
        if match is None:
            return self.forward(request)
        bucket, name = match.groups()
        if (wanted := query.get("ifGenerationMatch") or query.get("ifSourceGenerationMatch")) is not None:
            name = name or quote(json.loads(re.search(rb"\{.*\}", request.body)[0])["name"], safe="")
            found = self.forward(Request("GET", f"/storage/v1/b/{bucket}/o/{name}", {}, b""))
            if (json.loads(found.body)["generation"] if found.status == 200 else "0") != wanted:
                return self.refusal(412 if found.status == 200 else 404)
        reply = self.forward(request)
        if request.method == "GET" and name is None and reply.status == 200:
            return self._page(json.loads(reply.body), query.get("pageToken") or query.get("startOffset", ""))
        return reply

    def _page(self, listing, after):
        entries = [(item["name"], item) for item in listing["items"]] + [
            (p, None) for p in listing["prefixes"]
        ]
        entries = sorted((entry for entry in entries if entry[0] > after), key=lambda entry: entry[0])
        page = {
            "items": [item for _, item in entries[:PAGE_SIZE] if item],
            "prefixes": [name for name, item in entries[:PAGE_SIZE] if not item],
            **({"nextPageToken": entries[PAGE_SIZE - 1][0]} if entries[PAGE_SIZE:] else {}),
        }
        return Reply(200, {"content-type": "application/json"}, json.dumps(page).encode())

    def _chunk(self, request, upload):
        """GCS answers a chunk that it already has as it did the first time. The emulator refuses it."""
        key = (upload, request.method, request.headers.get("content-range"))
        if request.headers.get("content-range", "").startswith("bytes 0-"):
            self._finished_uploads = {
                k: v for k, v in self._finished_uploads.items() if k[0] != upload or k == key
            }
        if key not in self._finished_uploads:
            self._finished_uploads[key] = self.forward(request)
        return self._finished_uploads[key]


class S3Front(Front):
    def refusal(self, status):
        code = {403: "AccessDenied", 412: "PreconditionFailed"}.get(status, "SlowDown")
        return Reply(
            status, {}, f"<Error><Code>{code}</Code><Message>Refused with {status}</Message></Error>".encode()
        )

    def names_in(self, request):
        paths = filter(None, [request.path, request.headers.get("x-amz-copy-source")])
        return [
            unquote(path).lstrip("/").partition("/")[2] or request.query.get("prefix", "") for path in paths
        ]

    def forward(self, request):
        if "list-type" in request.query and self.has_short_pages(request):
            request = request._replace(target=f"{request.target}&max-keys={PAGE_SIZE}")
        return super().forward(request)

    def has_short_pages(self, request):
        return True

    def serve(self, request):
        if wanted := request.headers.get("x-amz-copy-source-if-match"):
            source = self.forward(
                Request(
                    "HEAD",
                    "/" + request.headers["x-amz-copy-source"],
                    request.headers | {"content-length": "0"},
                    b"",
                )
            )
            if source.status == 200 and source.headers["etag"] != wanted:
                return self.refusal(412)
        return self.forward(request)


class RealS3Front(S3Front):
    """The server gets requests at the same time, and has to check their preconditions itself."""

    def __init__(self, backend_port, filer_port):
        super().__init__(backend_port)
        self.lock, self._filer_port = nullcontext(), filer_port

    def has_short_pages(self, request):
        """SeaweedFS may end a listing early when a short page goes on from within nested folders."""
        return "delimiter" in request.query

    def keep_empty_folders(self, bucket):
        """SeaweedFS removes them in the background, and may hide or lose what is written to one just then."""
        with closing(http.client.HTTPConnection("127.0.0.1", self._filer_port)) as filer:
            headers = {"Seaweed-X-Amz-Allow-Empty-Folders": "true"}
            filer.request("PUT", f"/buckets/{bucket}?tagging", headers=headers)
            assert filer.getresponse().status == 202

    def serve(self, request):
        headers = {name: value for name, value in request.headers.items() if name != "authorization"}
        return self.forward(request._replace(headers=headers))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        front = self.server
        headers = {name.lower(): value for name, value in self.headers.items() if name.lower() != "expect"}
        length = int(headers.get("content-length", 0))
        request = Request(self.command, self.path, headers, self.rfile.read(length))
        if len(request.body) < length:
            raise ConnectionError
        front.requests.append(request._replace(body=request.body[:600]))
        fault = front.fault(request) if front.is_allowed(request) else 403
        if isinstance(fault, int | Reply):
            reply = front.refusal(fault) if isinstance(fault, int) else fault
        elif fault != "cut":
            with front.lock:
                reply = front.serve(request)
            # Some stores do not tell limited credentials that a name is free.
            if reply.status == 404 and front.folders is not None and request.method in ("GET", "HEAD"):
                reply = front.refusal(403)
        if fault != "cut":
            front.sent.append((headers.get("authorization", ""), len(reply.body)))
        if fault == "unsized" and reply.body.startswith((b"{", b"<")):
            self._send(reply, len(reply.body) // 2, is_sized=False)
        elif fault not in ("cut", "lost"):
            self._send(reply, len(reply.body) // 2 if fault == "half" else None)
        if isinstance(fault, str):
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

    def _send(self, reply, length, is_sized=True):
        self.send_response_only(reply.status)
        for name, value in ({"content-length": len(reply.body)} | reply.headers).items():
            if name not in ("connection", "transfer-encoding", "" if is_sized else "content-length"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body[:length])

    def log_message(self, *arguments):
        pass
