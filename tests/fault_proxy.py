"""A proxy on loopback in front of a lab's real API server, which fails as a test tells it to.

with FaultProxy(lab.folder / "kubeconfig", tmp_path) as proxy:
    kube = Kube(proxy.kubeconfig)            # or: guest = proxy.guest(components=["kueue"])
    proxy.answer(503, "/pods", times=2)
    proxy.freeze_watches()
"""

import json
import math
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import trustme
from urllib3.exceptions import HTTPError

from driver import Driver
from gpulab.kube.kubeconfig import kubeconfig_text, log_in

CONTEXT = "proxied"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    authorization: str | None
    at: float
    #: Nothing more of its response is passed on.
    frozen: bool = False

    @property
    def watch(self):
        return "watch" in self.query


@dataclass
class _Fault:
    #: Text in the path, or a function of the `Request`.
    where: str | Callable
    times: float
    act: Callable

    def applies(self, request):
        where = self.where
        return self.times and (where(request) if callable(where) else where in request.path)


class FaultProxy:
    """Requests go on with the lab's own credentials, or as `user` if that is set."""

    def __init__(self, kubeconfig, folder):
        self._upstream, self._folder = log_in(kubeconfig), folder
        self._faults, self._lock, self._frozen = [], threading.Lock(), None
        self._streams = []
        self.requests = []
        self.user = None
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(folder / "proxy-ca.crt")
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy, self._server.tls = self, tls
        self.kubeconfig = folder / "proxy-kubeconfig"
        self.write_kubeconfig()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.end_watches()

    def write_kubeconfig(self, user=None, namespace="default", **cluster):
        cluster["server"] = f"https://127.0.0.1:{self._server.server_port}"
        cluster["certificate-authority"] = str(self._folder / "proxy-ca.crt")
        user = user or {"token": "anything"}
        self.kubeconfig.write_text(kubeconfig_text(CONTEXT, cluster, user, namespace))

    def guest(self, **settings):
        """gpulab on an `existing` lab whose cluster is reached through this proxy."""
        data = {"target": "existing", "kubeconfig": str(self.kubeconfig), "context": CONTEXT}
        inventory = self._folder / "proxied.py"
        inventory.write_text(f'lab = [("@local", {data | {"components": []} | settings})]')
        return Driver(self._folder, "proxied", ["-i", inventory])

    def answer(self, code, where="", times=math.inf, message="injected", headers=None):
        """Answer with an error, in the API server's place."""
        status = {"kind": "Status", "status": "Failure", "code": code, "message": message}
        self.inject(where, times, lambda handler: handler.reply(code, status, headers))

    def end_watch_with(self, code, where="", times=1):
        """Accept a watch, and end it with an error event."""
        event = {"type": "ERROR", "object": {"code": code, "message": "injected"}}
        self.inject(lambda r: r.watch and where in r.path, times, lambda h: h.reply(200, event))

    def drop(self, where="", times=math.inf):
        """Pass a request on, and close the connection in place of its answer."""
        self.inject(where, times, _Handler.drop)

    def inject(self, where, times, act):
        self._faults.append(_Fault(where, times, act))

    def freeze_watches(self, where="", new_ones_too=True):
        """Keep watches open and silent, as a load balancer that has forgotten them does."""
        with self._lock:
            self._frozen = where if new_ones_too else None
            for request in self.requests:
                request.frozen |= request.watch and where in request.path

    def heal(self):
        """Inject nothing into new requests. Frozen watches stay so."""
        self._faults, self._frozen = [], None

    def end_watches(self):
        """Break the connection of every watch."""
        while self._streams:
            response, connection = self._streams.pop()
            with suppress(OSError, ValueError, RuntimeError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
            with suppress(OSError, ValueError, RuntimeError):
                response.shutdown()

    def seen(self, text):
        return [request for request in self.requests if text in request.path]

    def _admit(self, request):
        """Record a request, and return what to do with it."""
        with self._lock:
            frozen = self._frozen
            request.frozen = request.watch and frozen is not None and frozen in request.path
            self.requests.append(request)
            for fault in self._faults:
                if fault.applies(request):
                    fault.times -= 1
                    return fault.act
        return _Handler.relay


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def finish_request(self, request, address):
        with suppress(OSError, HTTPError), self.tls.wrap_socket(request, server_side=True) as tls:
            super().finish_request(tls, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url, authorization = urlsplit(self.path), self.headers["Authorization"]
        query = dict(parse_qsl(url.query))
        self.asked = Request(self.command, url.path, query, authorization, time.monotonic())
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.proxy._admit(self.asked)(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass

    def reply(self, code, content, headers=None):
        body = json.dumps(content).encode() + b"\n"
        self._start(code, {"Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def drop(self):
        self._forward().drain_conn()
        self.close_connection = True

    def relay(self):
        with self._forward() as response:
            if self.asked.watch:
                self.server.proxy._streams.append((response, self.connection))
            kept = {k: v for k in ("Content-Type", "Retry-After") if (v := response.headers.get(k))}
            self._start(response.status, kept | {"Transfer-Encoding": "chunked"})
            with suppress(ValueError):  # from a response that `end_watches` shut down
                for chunk in response.stream():
                    if not self.asked.frozen:
                        self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if not self.asked.frozen:
            self.wfile.write(b"0\r\n\r\n")

    def _start(self, code, headers):
        self.send_response(code)
        for key, value in headers.items():
            self.send_header(key, str(value))
        self.end_headers()

    def _forward(self):
        proxy, login = self.server.proxy, self.server.proxy._upstream
        headers = {k: v for k in ("Accept", "Content-Type") if (v := self.headers[k])}
        headers |= login.headers() | ({"Impersonate-User": proxy.user} if proxy.user else {})
        return login.pool.request(
            self.command,
            login.host + self.path,
            body=self.body or None,
            headers=headers,
            preload_content=False,
            retries=False,
        )
