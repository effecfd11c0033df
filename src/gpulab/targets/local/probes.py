"""A container's HTTP probes, run against its host process."""

import http.client
import ssl
import time

from gpulab.documents import Obj
from gpulab.targets.local.container import Container

_TIMEOUT = 1.0


class Probe:
    """An HTTP probe. It runs on every call until it first passes, then at the pod's period."""

    def __init__(self, container: Container, field: str) -> None:
        self._container = container
        self._spec: Obj = container.spec.get(field, {})
        self._due = 0.0
        self._failures = 0
        self.has_passed = False

    def passing(self) -> bool:
        if time.monotonic() >= self._due:
            passed = self._send_request()
            self.has_passed |= passed
            self._failures = 0 if passed else self._failures + 1
            if self.has_passed:
                self._due = time.monotonic() + self._spec.get("periodSeconds", 10)
        return self.has_passed and self._failures < self._spec.get("failureThreshold", 3)

    def _send_request(self) -> bool:
        request = self._spec.get("httpGet")
        if not request or not (port := self._container.port(request["port"])):
            return True
        connection = http.client.HTTPConnection("127.0.0.1", port, _TIMEOUT)
        try:
            connection.sock = self._container.dial(port)
            connection.sock.settimeout(_TIMEOUT)
            if request.get("scheme") == "HTTPS":  # like the kubelet, a probe trusts any certificate
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
                connection.sock = context.wrap_socket(connection.sock)
            connection.request("GET", request.get("path", "/"))
            return connection.getresponse().status < 400
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
