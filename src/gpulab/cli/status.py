"""`gpulab status` and `gpulab why`."""

from contextlib import suppress
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from gpulab.cli.options import (
    CLUSTER_COMMANDS,
    lab_options,
)
from gpulab.cli.output import JsonFlag
from gpulab.labs.options import LabOptions, describe
from gpulab.labs.status import follow, overview, waiting
from gpulab.report import as_json
from gpulab.report.terminal import Terminal, announced_hidden, hidden_lines
from gpulab.support.errors import LabError

app = Typer()

WorkloadName = Annotated[
    str | None,
    Argument(metavar="[NAME]", help="A workload or one of its pods. By default, all that wait."),
]
Namespace = Annotated[
    str | None,
    Option("--namespace", "-n", metavar="NAMESPACE", help="Only this namespace's workloads."),
]


@app.command(rich_help_panel=CLUSTER_COMMANDS)
@lab_options()
def status(
    options: LabOptions,
    json: JsonFlag = False,
    watch: Annotated[
        bool, Option("--watch", "-w", help="Redraw on each change, until Ctrl-C.")
    ] = False,
    namespace: Namespace = None,
) -> None:
    """Show the GPU map, the queues, and why each workload waits."""
    spec, terminal = describe(options), Terminal()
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
