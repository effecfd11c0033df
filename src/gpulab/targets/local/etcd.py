"""Reading and writing a lab's etcd directly, through the JSON gateway on its Unix socket."""

import http.client
import json
import os
import socket
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from gpulab import timeouts
from gpulab.documents import Obj
from gpulab.errors import LabError
from gpulab.targets.local.control_plane import ETCD_SOCKETS


def _text(data: bytes) -> str:
    return b64encode(data).decode()


_EVERYTHING = {"key": _text(b"/registry/"), "range_end": _text(b"/registry0")}


def read(folder: Path) -> dict[bytes, bytes]:
    found = _call(folder, "range", _EVERYTHING)
    return {b64decode(pair["key"]): b64decode(pair["value"]) for pair in found.get("kvs", [])}


def fill(folder: Path, content: Mapping[bytes, bytes]) -> None:
    """Write these keys in one transaction, which does nothing unless the store is empty."""
    empty = {"target": "VERSION", "result": "EQUAL", "version": 0, **_EVERYTHING}
    put(folder, content, empty)


def put(folder: Path, content: Mapping[bytes, bytes], *conditions: Obj) -> None:
    puts = [{"request_put": {"key": _text(k), "value": _text(v)}} for k, v in content.items()]
    _call(folder, "txn", {"compare": conditions, "success": puts})


def _call(folder: Path, method: str, body: Obj) -> Obj:
    handle = os.open(folder, os.O_PATH)  # its own path may be too long for a socket's
    try:
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(timeouts.REQUEST)
            connection.sock.connect(f"/proc/self/fd/{handle}/{ETCD_SOCKETS[0]}")
            connection.request("POST", f"/v3/kv/{method}", json.dumps(body))
            response = connection.getresponse()
            if response.status != 200:
                raise LabError(f"etcd refused a {method}: {response.read(500)!r}")
            answer: Obj = json.load(response)
            return answer
    except (OSError, http.client.HTTPException) as error:
        raise LabError(f"no answer from etcd: {error}") from None
    finally:
        os.close(handle)
