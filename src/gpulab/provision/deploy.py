"""Running deploy.py: under the pyinfra command, or through pyinfra's API in this process."""

from __future__ import annotations

import logging
import runpy
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyinfra
from pyinfra.api import Config, Host, Inventory, State
from pyinfra.api.connect import connect_all
from pyinfra.api.operations import run_host_op
from pyinfra.api.state import StateStage
from pyinfra.context import ctx_config, ctx_host, ctx_inventory, ctx_state

from gpulab.model.errors import GpulabError, InputError, LabError
from gpulab.model.paths import DATA
from gpulab.model.spec import LabSpec
from gpulab.provision import inventory
from gpulab.provision.operation import outcome

_LAB = "gpulab_lab"


def for_this_host(declare: Callable[[LabSpec], None]) -> None:
    """Declare a lab's operations on `@local` alone. It drives any SSH hosts, in the right order."""
    host = ctx_host.get()
    try:
        if host.name == "@local" or not host.inventory.get_host("@local", None):
            declare(_lab_of(host))
    except GpulabError as error:
        if not pyinfra.is_cli:
            raise
        pyinfra.logger.error(str(error))  # as pyinfra shows its own errors
        raise SystemExit(error.exit_code) from None


def _lab_of(host: Host) -> LabSpec:
    data = host.data.dict()
    if isinstance(given := data.get(_LAB), LabSpec):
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
    return replace(inventory.describe(inventory.Inventory(path, data, others)), remember=chosen)


def converge(lab: LabSpec, announce: Callable[[str], None], dry: bool = False) -> list[str]:
    """Run deploy.py for a lab. Returns what changed or, if `dry`, what would."""
    hosts = Inventory(([("@local", {_LAB: lab})], {}))
    state = State(hosts, Config(), check_for_changes=dry)
    result = outcome(state)
    result.announce = announce
    logging.getLogger("pyinfra").setLevel(logging.CRITICAL)
    (host,) = hosts
    with (
        ctx_state.use(state),
        ctx_config.use(state.config),
        ctx_inventory.use(hosts),
        ctx_host.use(host),
    ):
        connect_all(state)
        state.set_stage(StateStage.Prepare)
        runpy.run_path(str(DATA / "deploy.py"))
        if not dry:
            state.set_stage(StateStage.Execute)
            state.is_executing = True
            # One at a time on this thread: in a greenlet, Ctrl-C would print a traceback.
            for op_hash in state.get_op_order():
                if not run_host_op(state, host, op_hash):
                    raise result.error or LabError(f"{min(state.op_meta[op_hash].names)} failed")
    if result.error:
        raise result.error
    return result.changes
