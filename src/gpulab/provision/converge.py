"""Running deploy.py through pyinfra's API, in this process."""

import logging
import runpy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from pyinfra.api import Config, Host, Inventory, State
from pyinfra.api.operations import run_host_op
from pyinfra.api.state import StateStage
from pyinfra.context import ctx_config, ctx_host, ctx_inventory, ctx_state

from gpulab.artifacts import sources
from gpulab.artifacts.registry import PullError
from gpulab.provision import ssh
from gpulab.provision.operation import LOCAL, result_of
from gpulab.spec.lab import ConvergeRequest
from gpulab.spec.state import require_inventory
from gpulab.support.errors import LabError
from gpulab.support.paths import DATA

#: The key of the host data under which deploy.py finds its request.
REQUEST = "gpulab_request"
#: pyinfra keeps its current state in globals.
_ONE_DEPLOY = threading.RLock()


def converge(
    request: ConvergeRequest, announce: Callable[[str], None], *, dry: bool = False
) -> list[str]:
    """Run deploy.py for a lab. Returns what changed or, if `dry`, what would."""
    require_inventory(request.spec)
    while True:
        try:
            with _ONE_DEPLOY:
                return _deploy(request, announce, dry=dry)
        except PullError as error:  # the operations hold the programs' paths, so start again
            if not sources.replace_by_build(request.spec, error):
                raise


def _deploy(request: ConvergeRequest, announce: Callable[[str], None], *, dry: bool) -> list[str]:
    if dry:  # nothing is changed, so there is nothing to ask
        request = replace(request, approve=lambda _: True)
    others = request.spec.settings.get("hosts", {}).items()
    hosts = Inventory(([(LOCAL, {REQUEST: request}), *others], ssh.DEFAULTS))
    state = State(hosts, Config(), check_for_changes=False)
    result = result_of(state)
    result.announce = announce
    logging.getLogger("pyinfra").setLevel(logging.CRITICAL)
    with _current(state):
        state.set_stage(StateStage.Prepare)
        for host in hosts:  # each connects when it is first used, so that checks report a failure
            state.activate_host(host)
            with ctx_host.use(host):
                runpy.run_path(str(DATA / "deploy.py"))
        if not dry:
            state.set_stage(StateStage.Execute)
            state.is_executing = True
        for op_hash in state.get_op_order():
            _run_everywhere(state, op_hash)
    return result.changes


@contextmanager
def _current(state: State) -> Iterator[None]:
    """pyinfra's own `use` leaves its context set when an error passes through."""
    contexts = {ctx_state: state, ctx_config: state.config, ctx_inventory: state.inventory}
    for context, value in contexts.items():
        context.set(value)
    try:
        yield
    finally:
        for context in (*contexts, ctx_host):
            context.reset()
        for host in state.inventory:
            if host.name != LOCAL:
                ssh.close(host)


def _run_everywhere(state: State, op_hash: str) -> None:
    """As pyinfra's `run_ops`, whose greenlets overlap only in a monkey-patched process."""
    result, about = result_of(state), state.get_op_meta(op_hash)
    local, *others = state.inventory
    run = partial(_run, state, op_hash)
    worked = [run(local)]
    earlier = len(result.changes)
    if about.global_arguments["_serial"]:
        worked.append(all(map(run, others)))
    else:
        worked += ssh.on_each(run, others)
        result.changes[earlier:] = sorted(result.changes[earlier:], key=lambda c: c.split(": ")[0])
    if result.error or not all(worked):
        raise result.error or LabError(f"{min(about.names)} failed")


def _run(state: State, op_hash: str, host: Host) -> bool:
    with ctx_host.use(host):
        if state.is_executing:
            return run_host_op(state, host, op_hash)
        list(state.get_op_data_for_host(host, op_hash).command_generator())
        return True
