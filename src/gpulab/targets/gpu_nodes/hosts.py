"""The inventory's hosts, and running pyinfra's facts and commands on each as root."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from ipaddress import IPv4Address
from itertools import chain
from typing import Any, TypeVar

import pyinfra
from paramiko import SSHException
from pyinfra.api import Config, FactBase, Inventory, State, StringCommand
from pyinfra.api import Host as PyinfraHost
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.facts import get_fact
from pyinfra.context import ctx_host, ctx_state

from gpulab.hardware.shape import LEVELS
from gpulab.provision import ssh
from gpulab.provision.operation import Change
from gpulab.spec.hosts import StoredHost
from gpulab.spec.lab import LabSpec
from gpulab.support.errors import LabError, last_lines
from gpulab.support.validation import Rule, check_own

T = TypeVar("T")

_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_LABEL = Rule(
    lambda value: isinstance(value, str) and _LABEL_VALUE.fullmatch(value),
    "the {key} {value!r} cannot be a label: use letters, digits and inner . _ -",
)
_ADDRESS = Rule(lambda value: IPv4Address(str(value)), "the {key} {value!r} is not an IPv4 address")
KEYS = {"block": _LABEL, "rack": _LABEL, "node_name": object, "address": _ADDRESS}
#: The SSH settings that are stored. The others may hold a password.
_STORED = (
    "ssh_hostname",
    "ssh_port",
    "ssh_user",
    "ssh_key",
    "ssh_allow_agent",
    "ssh_look_for_keys",
    "ssh_config_file",
    "ssh_known_hosts_file",
    "ssh_strict_host_key_checking",
)
# The modes of what gpulab installs must not depend on a host's own umask. The lock waits for a
# command that is still at work there, though the gpulab that started it was killed.
_PRELUDE = (
    "umask 022; export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin; exec 9> /run/gpulab.lock; flock 9;"
)
_KEEPALIVE = 15
# kubeadm quotes a token, or its first half, when it is refused.
_TOKEN = re.compile(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b")


class SshError(LabError):
    """SSH to a host does not work."""


class Host:
    """A machine of the inventory. Its SSH connection is made on first use, and kept."""

    def __init__(self, name: str, data: Mapping[str, Any], deployed: PyinfraHost | None = None):
        self.name, self.data, self._deployed = name, data, deployed
        self._sudo: bool | None = None

    @cached_property
    def _remote(self) -> PyinfraHost:
        """The host of the current deploy, or one in an inventory of its own."""
        if self._deployed:
            return self._deployed
        inventory = Inventory(([(self.name, dict(self.data))], ssh.DEFAULTS))
        (host,) = inventory
        State(inventory, Config(), check_for_changes=False).activate_host(host)
        return host

    @property
    def labels(self) -> dict[str, str]:
        levels = ("block", "rack")
        return {LEVELS[level]: self.data.get(level, f"{level}-1") for level in levels}

    @property
    def reached_at(self) -> str:
        return str(self.data.get("ssh_hostname", self.name))

    @property
    def endpoint(self) -> tuple[str, str]:
        """The SSH address and port, which identify a machine: an inventory's name can be reused."""
        return self.reached_at, str(self.data.get("ssh_port", 22))

    @property
    def stored(self) -> StoredHost:
        found = {key: self.data[key] for key in _STORED if key in self.data}
        plain = {k: v if isinstance(v, int | None) else str(v) for k, v in found.items()}
        return StoredHost(self.name, plain)

    def __str__(self) -> str:
        return self.name if self.name == self.reached_at else f"{self.name} ({self.reached_at})"

    def fact(self, fact: type[FactBase[T]], *, as_root: bool = False) -> T:
        """Read a fact, or its default if its command fails. The host stays in the deploy."""
        sudo = self._connect() and as_root
        remote = self._remote
        with self._errors("read it"):
            found: T = get_fact(
                remote.state, remote, fact, kwargs={"_sudo": sudo}, apply_failed_hosts=False
            )
        return found

    def change(self, doing: str, commands: Iterator[Any]) -> Iterator[Change]:
        """The change that a pyinfra operation's commands amount to, if it yields any."""
        with self.as_root(doing):
            first = next(commands, None)
        if first is not None:
            yield Change(f"{self.name}: {doing}", self.apply, doing, chain([first], commands))

    def apply(self, doing: str, commands: Iterable[Any]) -> str:
        """Run a pyinfra operation's commands, and return what the last one printed.

        Whatever is secret goes in a command's `_stdin`, which nothing logs.
        """
        remote, printed = self._remote, ""
        with self.as_root(doing):
            for given in commands:
                command = StringCommand(given) if isinstance(given, str) else given
                arguments: Any = {"_sudo": self._sudo, **command.connector_arguments}
                if not isinstance(command, StringCommand):
                    if command.execute(remote.state, remote, arguments) is False:
                        raise LabError(f"{self.name}: cannot {doing}: the upload failed")
                    continue
                worked, output = StringCommand(_PRELUDE, command).execute(
                    remote.state, remote, arguments
                )
                if not worked:
                    said = _TOKEN.sub("(token)", last_lines(output.output))
                    raise LabError(f"{self.name}: cannot {doing}:\n{said}")
                printed = output.stdout
        return printed

    def read_secret(self, path: str) -> str:
        """Read a file that only root may read, and that `pyinfra -vvv` must not print."""
        sudo = self._connect()
        with self._errors(f"read {path}"):
            worked, output = self._remote.run_shell_command(StringCommand("cat", path), _sudo=sudo)
        if not worked:
            raise LabError(f"{self.name}: cannot read {path}:\n{last_lines(output.stderr)}")
        return output.stdout

    def disconnect(self) -> None:
        ssh.close(self._remote)

    @contextmanager
    def as_root(self, doing: str) -> Iterator[None]:
        """Make this the host from which operations read facts, with sudo where needed."""
        sudo, remote = self._connect(), self._remote
        before: Any = remote.current_op_global_arguments
        arguments: Any = {**(before or {}), "_sudo": sudo}
        remote.current_op_global_arguments = arguments
        try:
            with self._errors(doing), ctx_host.use(remote):
                yield
        finally:
            remote.current_op_global_arguments = before
        if remote in remote.state.failed_hosts:  # a fact failed, and its default was taken
            raise LabError(f"{self.name}: cannot {doing}: its present state cannot be read")

    @contextmanager
    def _errors(self, doing: str) -> Iterator[None]:
        try:
            yield
            if not ssh.transport(self._remote).is_active():
                raise EOFError("the host closed it")
        except (OSError, EOFError, SSHException) as error:
            self.disconnect()
            raise SshError(f"{self.name}: the connection was lost: {error}") from None
        except PyinfraError as error:
            raise LabError(f"{self.name}: cannot {doing}: {error}") from None

    def _connect(self) -> bool:
        """Connect, and return whether commands need sudo. Root's own machine may have none."""
        remote = self._remote
        if remote.connected and self._sudo is not None:
            return self._sudo
        # Both would print, unasked, what the error below says.
        libraries = ("paramiko",) if pyinfra.is_cli else ("paramiko", "pyinfra")
        for library in libraries:
            logging.getLogger(library).setLevel(logging.CRITICAL)
        try:
            remote.connect(raise_exceptions=True, show_errors=False)
            # Without this, a command on a host that reboots may never return.
            ssh.transport(remote).set_keepalive(_KEEPALIVE)
            _, user = remote.run_shell_command(StringCommand("id -u"))
        except (PyinfraError, OSError, EOFError, SSHException) as error:
            self.disconnect()
            raise SshError(str(error)) from None
        self._sudo = user.stdout.strip() != "0"
        return self._sudo


def hosts_of(spec: LabSpec) -> list[Host]:
    """The inventory's hosts, checked. Within a deploy, they use that deploy's connections."""
    listed: Mapping[str, Mapping[str, Any]] = spec.settings.get("hosts", {})
    for name, data in listed.items():
        _check_host(spec, name, data)
    deployed = {host.name: host for host in ctx_state.get().inventory} if ctx_state.isset() else {}
    return [Host(name, data, deployed.get(name)) for name, data in listed.items()]


def _check_host(spec: LabSpec, name: str, data: Mapping[str, Any]) -> None:
    own = {key: value for key, value in data.items() if not str(key).startswith(("ssh_", "_"))}
    check_own(own, KEYS, lambda message, _: spec.error(f"host {name}: {message}"))
    if data.get("ssh_strict_host_key_checking", "yes") not in ("yes", "accept-new"):
        fix = "ssh_strict_host_key_checking must be yes or accept-new"
        raise spec.error(f"host {name}: host keys are always checked: {fix}")
