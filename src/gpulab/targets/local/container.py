"""A pod's container as a host process: its files, arguments, ports and HTTP probes."""

import http.client
import posixpath
import random
import re
import socket
import ssl
import subprocess
import time
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from gpulab.components.base import Program
from gpulab.documents import Obj, dig
from gpulab.kube.kubeconfig import kubeconfig_text
from gpulab.kube.objects import CONFIG_MAP, SECRET, Kind, namespace
from gpulab.observe.snapshot import Snapshot
from gpulab.spec.values import merge, yaml_or_none
from gpulab.support.paths import write_private

# Below the range that the kernel hands to outgoing connections, so that a port stays free
# between our look at it and the program's own bind.
_RANGE = range(20000, 32000)

_GATES = "--feature-gates="
# A process gets its service account through a kubeconfig instead.
TOKEN_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"

_TIMEOUT = 1.0


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_port() -> int:
    return next(filter(is_free, random.sample(_RANGE, len(_RANGE))))


class PortMap(dict[int, int]):
    """From container ports to the loopback ports that stand in for them, picked on first use."""

    def __missing__(self, container_port: int) -> int:
        return self.setdefault(container_port, free_port())


class CannotStart(Exception):
    """Something that the container needs is not there, or not yet."""

    def __init__(self, message: str, reason: str = "CreateContainerConfigError") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class ApiAccess:
    """How a pod's process reaches the API server, and the cluster's Services."""

    port: int
    ca: bytes
    token: str
    namespace: str
    #: Connects to a Service's `name:port`.
    reach: Callable[[str], socket.socket]


@dataclass(frozen=True)
class Container:
    pod: Obj
    program: Program
    #: The folder that stands in for the container's `/`.
    root: Path
    ports: PortMap
    #: Starts a process on the lab's clock.
    spawn: Callable[..., subprocess.Popen[bytes]]

    @property
    def spec(self) -> Obj:
        spec: Obj = self.pod["spec"]["containers"][0]
        return spec

    def start(
        self, program: Path, source: str, cluster: Snapshot, access: ApiAccess, log: BinaryIO
    ) -> subprocess.Popen[bytes]:
        """Start the process. `source` is the program's origin: "image", "build" or "custom"."""
        server = {
            "server": f"https://127.0.0.1:{access.port}",
            "certificate-authority-data": b64encode(access.ca).decode(),
        }
        kubeconfig = kubeconfig_text("lab", server, {"token": access.token}, access.namespace)
        write_private(self.root / "kubeconfig", kubeconfig)
        command, env = [str(program), *self.arguments(cluster)], self.environment(cluster)
        return self.spawn(command, env=env, cwd=self.root, stdout=log, stderr=log)

    def close(self) -> None:
        """Release what `start` opened, once the process has ended."""

    def port(self, number_or_name: int | str) -> int | None:
        """The loopback port for a container port; None where the process serves no such port."""
        return self.ports.get(self.declared_port(number_or_name) or 0)

    def declared_port(self, number_or_name: int | str) -> int | None:
        named = {port.get("name"): port["containerPort"] for port in self.spec.get("ports", [])}
        return number_or_name if isinstance(number_or_name, int) else named.get(number_or_name)

    def dial(self, port: int) -> socket.socket:
        return socket.create_connection(("127.0.0.1", port))

    def files(self, cluster: Snapshot) -> dict[Path, bytes]:
        """The files of the container's ConfigMap and Secret volumes, by path on this machine."""
        volumes = {volume["name"]: volume for volume in self.pod["spec"].get("volumes", [])}
        files: dict[str, bytes] = {}
        for mount in self._mounts():
            for key, content in self._volume(volumes[mount["name"]], cluster).items():
                if "subPath" not in mount:
                    files[posixpath.join(mount["mountPath"], key)] = content
                elif mount["subPath"] == key:
                    files[mount["mountPath"]] = content
        if (config := self.program.config_file) in files:
            files[config] = self._configure(files[config])
        return {self.on_host(path): content for path, content in files.items()}

    def folders(self) -> list[Path]:
        mounts = [mount["mountPath"] for mount in self._mounts() if "subPath" not in mount]
        return [self.on_host(path) for path in ("/tmp", *mounts)]

    def arguments(self, cluster: Snapshot) -> list[str]:
        """The container's arguments, then the program's host flags, which win by coming last."""
        arguments = []
        for argument in self.declared_arguments(cluster):
            flag, equals, value = argument.rpartition("=")
            if any(Path(value).is_relative_to(mount["mountPath"]) for mount in self._mounts()):
                argument = f"{flag}{equals}{self.on_host(value)}"
            elif argument.startswith(_GATES):
                gates = self.program.feature_gates.items()
                argument += "".join(f",{gate}={str(on).lower()}" for gate, on in gates)
            arguments.append(argument)
        return arguments + [
            f"{flag}={self._fill_template(v)}" for flag, v in self.program.flags.items()
        ]

    def environment(self, cluster: Snapshot) -> dict[str, str]:
        """The container's environment. Nothing from the user's shell reaches a controller."""
        return {
            **self.declared_env(cluster),
            "HOME": str(self.root),
            "TMPDIR": str(self.on_host("/tmp")),
            "KUBECONFIG": str(self.root / "kubeconfig"),
            **{key: str(self._fill_template(value)) for key, value in self.program.env.items()},
        }

    def declared_arguments(self, cluster: Snapshot) -> list[str]:
        env = self.declared_env(cluster)
        return [
            re.sub(r"\$\((\w+)\)", lambda variable: env.get(variable[1], variable[0]), argument)
            for argument in (*self.spec.get("command", [])[1:], *self.spec.get("args", []))
        ]

    def declared_env(self, cluster: Snapshot) -> dict[str, str]:
        env = {}
        for variable in self.spec.get("env", []):
            source = variable.get("valueFrom", {})
            value = None if source else variable.get("value", "")
            if field := source.get("fieldRef"):
                value = dig(self.pod, *field["fieldPath"].split("."), default="")
            for key, kind in (("configMapKeyRef", CONFIG_MAP), ("secretKeyRef", SECRET)):
                if ref := source.get(key):
                    data = self._data(kind, ref["name"], ref, cluster)
                    value = data.get(ref["key"], b"").decode()
            if value is not None:
                env[variable["name"]] = value
        return env

    def _mounts(self) -> list[Obj]:
        return [m for m in self.spec.get("volumeMounts", []) if m["mountPath"] != TOKEN_MOUNT]

    def _volume(self, volume: Obj, cluster: Snapshot) -> dict[str, bytes]:
        if source := volume.get("configMap"):
            data = self._data(CONFIG_MAP, source["name"], source, cluster)
        elif source := volume.get("secret"):
            data = self._data(SECRET, source["secretName"], source, cluster)
        else:
            return {}
        paths = {item["key"]: item["path"] for item in source.get("items", [])}
        return {paths.get(key, key): data[key] for key in data if key in paths or not paths}

    def _data(self, kind: Kind, name: str, source: Obj, cluster: Snapshot) -> dict[str, bytes]:
        found = cluster.get(kind, name, namespace(self.pod))
        if found is None and not source.get("optional"):
            raise CannotStart(f"{kind} {name} does not exist")
        data = dig(found, "data", default={})
        return {key: b64decode(v) if kind == SECRET else v.encode() for key, v in data.items()}

    def _configure(self, content: bytes) -> bytes:
        config = yaml_or_none(content)
        if not isinstance(config, dict):
            return content  # the controller will say what is wrong with it
        overlay = self._fill_template(self.program.config)
        # Controllers refuse gates that come from both a flag and the file.
        by_flag = any(argument.startswith(_GATES) for argument in self.spec.get("args", []))
        if self.program.feature_gates and not by_flag:
            overlay["featureGates"] = dict(self.program.feature_gates)
        return yaml.safe_dump(merge(config, overlay)).encode()

    def _fill_template(self, template: Any) -> Any:
        if isinstance(template, dict):
            return {key: self._fill_template(value) for key, value in template.items()}
        if not isinstance(template, str):
            return template
        text = template.format(port=self.ports, root=self.root, namespace=namespace(self.pod))
        return int(text) if template.startswith("{port") else text

    def on_host(self, path: str) -> Path:
        # Made absolute first, so that no ".." can climb out of the root.
        return self.root / posixpath.normpath(f"/{path}").lstrip("/")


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
