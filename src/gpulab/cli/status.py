"""`gpulab status` and `gpulab why`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from gpulab.cli.options import (
    CLUSTER_COMMANDS,
    lab_options,
)
from gpulab.cli.output import JsonFlag
from gpulab.labs.options import LabOptions, describe
from gpulab.labs.status import check_up, follow, overview, waiting
from gpulab.report import as_json
from gpulab.report.terminal import Terminal, announced_hidden, hidden_lines
from gpulab.runner.results import Listener
from gpulab.spec.lab import LabSpec
from gpulab.support.errors import InputError, LabError

app = Typer()

WorkloadName = Annotated[
    str | None,
    Argument(metavar="[NAME]", help="A workload or one of its pods. By default, all that wait."),
]
Namespace = Annotated[
    str | None,
    Option("--namespace", "-n", metavar="NAMESPACE", help="Only this namespace's workloads."),
]
WebFlag = Annotated[bool, Option("--web", help="Show the lab live, on a page for this machine.")]
Port = Annotated[
    int | None,
    Option(metavar="N", min=0, max=65535, help="The page's port. By default, a free one."),
]


@contextmanager
def live_page(
    spec: LabSpec,
    web: bool,
    port: int | None,
    namespace: str | None = None,
    must_be_up: bool = False,
) -> Iterator[Listener]:
    """With `web`, serve the page. Yields what takes a run's events for it."""
    if not web:
        if port is not None:
            raise InputError("--port is the port of --web; give that too")
        yield lambda _: None
        return
    from gpulab.report.live.server import serving

    if must_be_up:
        check_up(spec)
    with serving(spec, port or 0, namespace) as (board, address):
        print(f"The live page is at {address}", flush=True)
        yield board.event


@app.command(rich_help_panel=CLUSTER_COMMANDS)
@lab_options()
def status(
    options: LabOptions,
    json: JsonFlag = False,
    watch: Annotated[
        bool, Option("--watch", "-w", help="Redraw on each change, until Ctrl-C.")
    ] = False,
    namespace: Namespace = None,
    web: WebFlag = False,
    port: Port = None,
) -> None:
    """Show the GPU map, the queues, and why each workload waits."""
    spec, terminal = describe(options), Terminal()
    if web and (json or watch):
        raise InputError(f"--web shows a page, so it takes no {'--json' if json else '--watch'}")
    if web or port is not None:
        with suppress(KeyboardInterrupt), live_page(spec, web, port, namespace, must_be_up=True):
            threading.Event().wait()
        return
    if watch:
        with suppress(KeyboardInterrupt):
            if json:
                for frame in follow(spec, namespace):
                    print(as_json.overview(frame, one_line=True), end="", flush=True)
            else:
                terminal.follow(announced_hidden(follow(spec, namespace), terminal))
        return
    found = overview(spec, namespace)
    if json:
        print(as_json.overview(found), end="")
    else:
        terminal.overview(found)
        terminal.print(*hidden_lines(found.picture, width=terminal.width))
    broken = any(component.problem for component in found.components)
    raise Exit(LabError.exit_code if broken else 0)


@app.command(rich_help_panel=CLUSTER_COMMANDS)
@lab_options()
def why(
    options: LabOptions,
    workload: WorkloadName = None,
    namespace: Namespace = None,
    json: JsonFlag = False,
) -> None:
    """Say why a workload waits, whether it will ever start, and what to do. It only reads."""
    from gpulab.report.why import lines

    found = waiting(describe(options), namespace, workload)
    if json:
        print(as_json.waiting(found), end="")
    else:
        Terminal().print(*lines(found), *hidden_lines(found, asked_for=namespace))
