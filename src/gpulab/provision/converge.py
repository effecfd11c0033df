"""Running deploy.py through pyinfra's API, in this process."""

import logging
import runpy
from collections.abc import Callable
from dataclasses import replace

from pyinfra.api import Config, Inventory, State
from pyinfra.api.connect import connect_all
from pyinfra.api.operations import run_host_op
from pyinfra.api.state import StateStage
from pyinfra.context import ctx_config, ctx_host, ctx_inventory, ctx_state

from gpulab.errors import LabError
from gpulab.paths import DATA
from gpulab.provision.operation import result_of
from gpulab.spec.request import ConvergeRequest
from gpulab.spec.state import require_inventory

#: The key of the host data under which deploy.py finds its request.
REQUEST = "gpulab_request"


def converge(
    request: ConvergeRequest, announce: Callable[[str], None], *, dry: bool = False
) -> list[str]:
    """Run deploy.py for a lab. Returns what changed or, if `dry`, what would."""
    require_inventory(request.spec)
    if dry:  # nothing is changed, so there is nothing to ask
        request = replace(request, approve=lambda _: True)
    hosts = Inventory(([("@local", {REQUEST: request})], {}))
    state = State(hosts, Config(), check_for_changes=dry)
    result = result_of(state)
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
