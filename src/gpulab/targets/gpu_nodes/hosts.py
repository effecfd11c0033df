"""The inventory's hosts, and SSH to each through pyinfra's connector."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Mapping
from functools import cache
from ipaddress import IPv4Address
from typing import Any, TypeVar

from pyinfra.api import Config, FactBase, Inventory, State, StringCommand
from pyinfra.api.exceptions import PyinfraError

from gpulab.errors import LabError, last_lines
from gpulab.hardware.shape import LEVELS
from gpulab.spec.lab import LabSpec
from gpulab.validation import Rule, check

T = TypeVar("T")

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_LABEL = Rule(
    lambda value: isinstance(value, str) and _LABEL_VALUE.fullmatch(value),
    "the {key} {value!r} cannot be a label: use letters, digits and inner . _ -",
)
_ADDRESS = Rule(lambda value: IPv4Address(str(value)), "the {key} {value!r} is not an IPv4 address")
_KEYS = {"block": _LABEL, "rack": _LABEL, "node_name": object, "address": _ADDRESS}
# The modes of what gpulab installs must not depend on a host's own umask.
_PRELUDE = "set -eu; umask 022; export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin"
_KEEPALIVE = 15
# kubeadm quotes a token, or its first half, when it is refused.
_TOKEN = re.compile(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b")


class Host:
    """One machine. Its connection is made on first use, and kept."""

    def __init__(self, name: str, data: Mapping[str, Any]) -> None:
        self.name, self.data = name, data
        # pyinfra's own default would trust any key that it has not seen before.
        settings = {"ssh_strict_host_key_checking": "yes", **data}
        self._hosts = Inventory(([(name, settings)], {}))
        State(self._hosts, Config(), check_for_changes=False)
        (self._ssh,) = self._hosts

    @property
    def labels(self) -> dict[str, str]:
        levels = ("block", "rack")
        return {LEVELS[level]: self.data.get(level, f"{level}-1") for level in levels}

    @property
    def reached_at(self) -> str:
        return str(self.data.get("ssh_hostname", self.name))

    @property
    def endpoint(self) -> tuple[str, str]:
        """What tells two machines apart: a name in the inventory can pass to another."""
        return self.reached_at, str(self.data.get("ssh_port", 22))

    def __str__(self) -> str:
        return self.name if self.name == self.reached_at else f"{self.name} ({self.reached_at})"

    def fact(self, fact: type[FactBase[T]], *, as_root: bool = False) -> T:
        self._connect()
        try:
            found: T = self._ssh.get_fact(fact, _sudo=as_root and self._sudo)
        except Exception as error:  # paramiko's errors share no base with the socket's
            raise self._lost(error) from None
        return found

    def run(self, doing: str, script: str, stdin: str | None = None) -> str:
        """Run a script as root. Whatever is secret goes in `stdin`, which nothing logs."""
        self._connect()
        command = StringCommand(f"{_PRELUDE}\n{script}")
        try:
            # pyinfra's `_sudo` is given only where needed: root's own machine may have no sudo.
            worked, output = self._ssh.run_shell_command(command, _sudo=self._sudo, _stdin=stdin)
        except Exception as error:
            raise self._lost(error) from None
        if not worked:
            said = _TOKEN.sub("(token)", last_lines(output.output))
            raise LabError(f"{self.name}: cannot {doing}:\n{said}")
        return str(output.stdout)

    def disconnect(self) -> None:
        if client := self._client():
            client.close()
        self._ssh.connected = False

    def _client(self) -> Any:
        return getattr(self._ssh.connector, "client", None)

    def _connect(self) -> None:
        if self._ssh.connected:
            return
        # Both would print, unasked, what the error below says.
        logging.getLogger("paramiko").setLevel(logging.CRITICAL)
        logger = logging.getLogger("pyinfra")
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            self._ssh.connect(raise_exceptions=True, show_errors=False)
            # Without this, a command on a host that reboots may never return.
            self._client().get_transport().set_keepalive(_KEEPALIVE)
            _, user = self._ssh.run_shell_command(StringCommand("id -u"))
        except (PyinfraError, OSError, EOFError) as error:
            raise Unconnected(str(error)) from None
        finally:
            logger.setLevel(level)
        self._sudo = user.stdout.strip() != "0"

    def _lost(self, error: Exception) -> LabError:
        self.disconnect()
        return Unconnected(f"{self.name}: the connection was lost: {error}")


class Unconnected(LabError):
    """SSH to a host does not work."""


def hosts_of(spec: LabSpec) -> list[Host]:
    """The inventory's hosts, checked."""
    listed: Mapping[str, Mapping[str, Any]] = spec.settings.get("hosts", {})
    for name, data in listed.items():
        _check_host(spec, name, data)
    return [host_named(name, data) for name, data in listed.items()]


def host_named(name: str, data: Mapping[str, Any]) -> Host:
    """The same host, with its connection, for the same name and data."""
    return _host(name, json.dumps(data, default=str))


@cache
def _host(name: str, data: str) -> Host:
    return Host(name, json.loads(data))


def _check_host(spec: LabSpec, name: str, data: Mapping[str, Any]) -> None:
    own = {key: value for key, value in data.items() if not key.startswith(("ssh_", "_"))}
    check(own, _KEYS, lambda message, _: spec.error(f"host {name}: {message}"))
    if data.get("ssh_strict_host_key_checking", "yes") not in ("yes", "accept-new"):
        fix = "ssh_strict_host_key_checking is yes or accept-new"
        raise spec.error(f"host {name}: host keys are always checked: {fix}")
