"""Serving the live page: on loopback, to whoever has its address, and only to be read."""

import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

from gpulab.report.live.board import Board
from gpulab.spec.lab import LabSpec
from gpulab.support.errors import InputError

_ADDRESS = "127.0.0.1"
#: Any port will do, so that `ssh -L` works. Another name may be a site that points to this machine.
_HOSTS = (_ADDRESS, "localhost")
#: How long the page's request for a change is held before it gets the same again.
_PATIENCE = 20.0


class _SilentHandler(WSGIRequestHandler):
    """A request's line has the token in it."""

    def log(self, type: str, message: str, *args: Any) -> None:
        pass


def _respond(request: Request, board: Board, token: str) -> Response:
    if request.headers.get("Host", "").partition(":")[0].lower() not in _HOSTS:
        return Response("Open the address that gpulab printed.\n", 421)
    if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
        return Response("Open the address that gpulab printed, with its token.\n", 403)
    if request.method not in ("GET", "HEAD"):
        return Response("This page is only to be read.\n", 405, {"Allow": "GET, HEAD"})
    if request.path != "/":
        return Response("There is only one page.\n", 404)
    nonce = secrets.token_urlsafe()
    if (seen := request.args.get("after", type=int)) is None:
        response = Response(board.page(nonce), mimetype="text/html")
    else:
        version, content = board.after(seen, _PATIENCE)
        response = Response(content, headers={"Gpulab-Version": str(version)}, mimetype="text/html")
    response.headers["Content-Security-Policy"] = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    response.headers.update({"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
    return response


@contextmanager
def serving(spec: LabSpec, port: int, namespace: str | None = None) -> Iterator[tuple[Board, str]]:
    """The board that the page shows, and the page's address. Port 0 is any that is free."""
    board, stop, token = Board(), threading.Event(), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((_ADDRESS, port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {port}: {why}; give another --port") from None
    application = Request.application(lambda request: _respond(request, board, token))
    with listener:
        server = make_server(
            _ADDRESS, port, application, True, request_handler=_SilentHandler, fd=listener.fileno()
        )
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=board.follow, args=(spec, namespace, stop), daemon=True).start()
        try:
            yield board, f"http://{_ADDRESS}:{listener.getsockname()[1]}/?token={token}"
        finally:
            stop.set()
            server.shutdown()
