"""How deploy.py learns of its lab: from gpulab, or from the pyinfra command's inventory."""

import sys
from collections.abc import Callable
from pathlib import Path

import pyinfra
from pyinfra.api import Host
from pyinfra.context import ctx_host

from gpulab.errors import GpulabError, InputError
from gpulab.labs import inventory
from gpulab.provision.converge import REQUEST
from gpulab.spec.request import ConvergeRequest


def for_this_host(declare: Callable[[ConvergeRequest], None]) -> None:
    """Declare a lab's operations on `@local` alone. It drives any SSH hosts, in the right order."""
    host = ctx_host.get()
    try:
        if host.name == "@local" or not host.inventory.get_host("@local", None):
            declare(_request_of(host))
    except GpulabError as error:
        if not pyinfra.is_cli:
            raise
        pyinfra.logger.error(str(error))  # as pyinfra shows its own errors
        raise SystemExit(error.exit_code) from None


def _request_of(host: Host) -> ConvergeRequest:
    data = host.data.dict()
    if isinstance(given := data.get(REQUEST), ConvergeRequest):
        return given
    # pyinfra does not say which file it read, but it names a group after that file.
    files = (Path(argument) for argument in sys.argv[1:] if argument.endswith(".py"))
    path = next((file.resolve() for file in files if file.stem in host.groups), None)
    if path is None or "target" not in data:
        raise InputError("deploy.py needs a gpulab inventory, such as inventories/local.py")
    overrides = host.inventory.get_override_data()
    others = {
        other.name: {k: v for k, v in other.data.dict().items() if k not in overrides or "ssh" in k}
        for other in host.inventory
        if other is not host
    }
    # `--data shape=small` is remembered, as `gpulab up --shape small` is.
    chosen = inventory.choices(overrides.get("shape"), {}, [], Path())
    spec = inventory.describe(inventory.Inventory(path, data, others))
    return ConvergeRequest(spec, remember=chosen, may_remake=True)
