"""A read-only OCI registry on loopback, which behaves as the public ones do and fails on request.

It asks for a Bearer token, as ghcr.io does, and redirects each blob to a second server, as
registry.k8s.io does.
"""

import json
import math
import re
import secrets
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

_ROUTE = re.compile(r"/v2/(?P<repository>.+)/(?P<kind>manifests|blobs)/(?P<reference>[^/]+)")


class Fault(Enum):
    UNAUTHORIZED = auto()
    NOT_FOUND = auto()
    RATE_LIMITED = auto()
    #: A layer has the right length and a wrong byte.
    CORRUPT = auto()
    #: A layer stops halfway, until `resume` is called.
    STALL = auto()
    #: The connection closes halfway through a layer.
    DROPPED = auto()
    #: The server that blobs are redirected to refuses them, as a proxy that does not know it would.
    STORAGE_BLOCKED = auto()


_REFUSALS = {
    Fault.UNAUTHORIZED: (401, "UNAUTHORIZED", "authentication required"),
    Fault.NOT_FOUND: (404, "MANIFEST_UNKNOWN", "manifest unknown"),
    Fault.RATE_LIMITED: (429, "TOOMANYREQUESTS", "you have reached your pull rate limit"),
}


@dataclass(frozen=True)
class Request:
    #: "registry", or "storage" for the server that blobs are redirected to.
    server: str
    method: str
    path: str
    authorized: bool


class Registry:
    def __init__(self, prefix):
        #: What it serves its repositories under, as a mirror may: "" or "some/path/".
        self.prefix = prefix
        self.requests = []
        #: By repository.
        self.faults = {}
        #: It accepts connections, and answers none until `resume` is called.
        self.silent = False
        #: By repository, how many more times its fault occurs. By default, every time.
        self.times = {}
        #: The seconds that each answer takes.
        self.delay = 0
        #: The Authorization header without which no token is given. With None, any is refused.
        self.login = None
        #: Set when a layer has stalled.
        self.stalled = threading.Event()
        self.host = self.storage = None
        self._resumed = threading.Event()
        self._tags, self._files, self._tokens = {}, {}, {}

    @property
    def address(self):
        """What to set GPULAB_REGISTRY to."""
        return f"http://{self.host}/{self.prefix}".rstrip("/")

    def publish(self, reference, descriptor, folder):
        """Serve what a Store holds under upstream's NAME:TAG. A second call moves the tag."""
        self._files |= {file.name: file for file in folder.glob("sha256:*")}
        self._tags[_within(reference)] = descriptor["digest"]

    def withdraw(self, reference):
        del self._tags[_within(reference)]

    def fail(self, image, fault, times=math.inf):
        self.faults[_within(image)[0]] = fault
        self.times[_within(image)[0]] = times

    def _occurs(self, repository, *faults):
        if self.faults.get(repository) not in faults or self.times[repository] <= 0:
            return None
        self.times[repository] -= 1
        return self.faults[repository]

    def resume(self):
        """End every fault, and let what has stalled go on."""
        self.faults.clear()
        self.silent = False
        self._resumed.set()

    def manifest(self, reference, architecture):
        """The digest and the content of one platform's manifest."""
        index = self._json(self._tags[_within(reference)])
        (digest,) = (
            each["digest"]
            for each in index["manifests"]
            if each["platform"]["architecture"] == architecture
        )
        return digest, self._json(digest)

    def downloads(self, digest):
        """How many times a blob was sent."""
        sent = (each for each in self.requests if (each.server, each.method) == ("storage", "GET"))
        return sum(each.path.endswith(digest) for each in sent)

    def _json(self, digest):
        return json.loads(self._files[digest].read_bytes())

    def _answer(self, http):
        url = urlsplit(http.path)
        time.sleep(self.delay)
        if url.path == "/token":
            if http.headers["Authorization"] != self.login:  # as ghcr.io refuses an expired login
                return http.refuse(Fault.UNAUTHORIZED)
            token = secrets.token_hex()
            self._tokens[f"Bearer {token}"] = " ".join(parse_qs(url.query).get("scope", [])).split()
            return http.reply(200, json.dumps({"token": token}).encode())
        route = _ROUTE.fullmatch(url.path)
        scope = f"repository:{route['repository']}:pull" if route else None
        challenge = f'Bearer realm="http://{self.host}/token",service="stand-in"'
        headers = {"WWW-Authenticate": f'{challenge},scope="{scope}"' if scope else challenge}
        granted = self._tokens.get(http.headers["Authorization"])
        if granted is None or (scope and scope not in granted):
            return http.refuse(Fault.UNAUTHORIZED, headers)
        if url.path == "/v2/":
            return http.reply(200, b"{}")
        if not route or not route["repository"].startswith(self.prefix):
            return http.refuse(Fault.NOT_FOUND)
        repository = route["repository"].removeprefix(self.prefix)
        if fault := self._occurs(repository, *_REFUSALS):
            return http.refuse(fault, headers if fault is Fault.UNAUTHORIZED else {})
        digest = self._tags.get((repository, route["reference"]), route["reference"])
        if digest not in self._files:
            return http.refuse(Fault.NOT_FOUND)
        if route["kind"] == "blobs":
            return http.reply(
                307, b"", {"Location": f"http://{self.storage}/{repository}/{digest}"}
            )
        headers = {"Content-Type": self._json(digest)["mediaType"], "Docker-Content-Digest": digest}
        return http.reply(200, self._files[digest].read_bytes(), headers)

    def _send_blob(self, http):
        if "Authorization" in http.headers:  # as S3 answers a signed address
            return http.reply(400, b"Only one auth mechanism allowed")
        repository, _, digest = http.path[1:].rpartition("/")
        if self._occurs(repository, Fault.STORAGE_BLOCKED):
            return http.reply(403, b"blocked by the proxy")
        file = self._files[digest]
        size = file.stat().st_size
        http.begin(200, size, {"Content-Type": "application/octet-stream"})
        if http.command == "HEAD":
            return None
        with file.open("rb") as blob:
            is_layer = blob.peek(2).startswith(b"\x1f\x8b")
            of_layers = Fault.CORRUPT, Fault.STALL, Fault.DROPPED
            fault = self._occurs(repository, *of_layers) if is_layer else None
            if fault is Fault.DROPPED:
                http.close_connection = True
                return http.wfile.write(blob.read(size // 2))
            if fault is Fault.CORRUPT:
                # In gzip's time stamp, so that the digest is the only check that can notice.
                http.wfile.write(blob.read(5)[:4] + b"\xff")
            elif fault is Fault.STALL and size > 2**20:
                http.wfile.write(blob.read(size // 2))
                self.stalled.set()
                self._resumed.wait()
            return shutil.copyfileobj(blob, http.wfile)


def _within(reference):
    """The repository and the tag of upstream's name, less its host."""
    repository, _, tag = reference.removeprefix("oci://").partition("/")[2].partition(":")
    return repository, tag


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        registry = self.server.registry
        with suppress(ConnectionError):  # the client was killed, or gave up
            if registry.silent:
                registry.requests.append(Request(self.server.role, "unanswered", "", False))
                registry._resumed.wait()
            elif self.rfile.peek(1).startswith(b"\x16"):  # TLS, which clients may try first
                self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            else:
                super().handle()

    def do_GET(self):
        registry, role = self.server.registry, self.server.role
        authorized = "Authorization" in self.headers
        registry.requests.append(Request(role, self.command, self.path, authorized))
        (registry._send_blob if role == "storage" else registry._answer)(self)

    do_HEAD = do_GET

    def begin(self, status, length, headers):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def reply(self, status, body, headers=None):
        self.begin(status, len(body), headers or {})
        if self.command != "HEAD":
            self.wfile.write(body)

    def refuse(self, fault, headers=None):
        status, code, message = _REFUSALS[fault]
        body = json.dumps({"errors": [{"code": code, "message": message}]})
        self.reply(status, body.encode(), headers)

    def log_message(self, *_):
        pass


@contextmanager
def _listening(registry, role):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.registry, server.role = registry, role
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def serving(prefix=""):
    """An empty registry."""
    registry = Registry(prefix)
    with ExitStack() as stack:
        registry.host = f"127.0.0.1:{stack.enter_context(_listening(registry, 'registry'))}"
        # By another name, since HTTP clients keep their credentials for the same one.
        registry.storage = f"localhost:{stack.enter_context(_listening(registry, 'storage'))}"
        stack.callback(registry.resume)
        yield registry
