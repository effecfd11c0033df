"""`gpulab plan`."""

from typing import Annotated, Any

from typer import Exit, Option, Typer

from gpulab.cli import options
from gpulab.cli.options import (
    CLUSTER_COMMANDS,
)
from gpulab.cli.output import JsonFile, MarkdownFile, Reports
from gpulab.labs import inventory
from gpulab.labs.options import LabOptions, chosen_in
from gpulab.report.terminal import Terminal
from gpulab.support.paths import user_path

app = Typer()

TriesOption = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        max=100,
        help="Use this many copies. By default 1, 3 or 6, as chance plays a part.",
    ),
]


def _change(flags: str, metavar: str, help: str, **more: Any) -> Any:
    return Option(*flags.split(), metavar=metavar, help=help, rich_help_panel="The change", **more)


@app.command(rich_help_panel=CLUSTER_COMMANDS)
def plan(
    source: Annotated[
        str, Option("--from", metavar="FOLDER", help="A folder made by `gpulab capture`.")
    ],
    applied: Annotated[
        list[str] | None, _change("--filename -f", "PATH", "Manifests or a kustomization to apply.")
    ] = None,
    deleted: Annotated[
        list[str] | None, _change("--delete", "PATH", "Manifests or a kustomization to delete.")
    ] = None,
    drained: Annotated[
        list[str] | None, _change("--drain", "NODE", "A node to drain, or labels such as rack=r7.")
    ] = None,
    pin: Annotated[
        list[str] | None,
        _change(
            "--pin",
            "COMPONENT=VERSION",
            "A component's new version.",
            autocompletion=options.complete_pins,
        ),
    ] = None,
    values: Annotated[
        list[str] | None, _change("--values", "COMPONENT=FILE", "More Helm values.")
    ] = None,
    program: Annotated[
        list[str] | None,
        _change("--program", "COMPONENT/NAME=PATH", "Your own build of a controller."),
    ] = None,
    accept_differences: Annotated[
        bool, Option("--accept-differences", help="Exit 0, not 3, if the verdict is cannot-tell.")
    ] = False,
    tries: TriesOption = None,
    json: JsonFile = None,
    markdown: MarkdownFile = None,
) -> None:
    """Try a change on a copy of a captured cluster. Exits 1 if unsafe, 3 if it cannot tell."""
    from gpulab.capture.folder import read_capture
    from gpulab.plan import planner
    from gpulab.plan.change import read_proposal
    from gpulab.report import plan as report
    from gpulab.report.plan import plan_json

    terminal = Terminal()
    reports = Reports(terminal.event, None, {plan_json: json, report.markdown: markdown})
    choices = chosen_in(LabOptions(pins=pin or (), values=values or (), programs=program or ()))
    capture = read_capture(user_path(source))
    to_apply, to_delete = (list(map(user_path, given or ())) for given in (applied, deleted))
    proposal = read_proposal(capture, to_apply, to_delete, drained or (), choices)
    base = inventory.describe(inventory.load_inventory("local"))
    prediction = planner.plan(capture, proposal, base, reports.event, tries)
    reports.write(prediction)
    terminal.print(*report.lines(prediction))
    raise Exit(prediction.exit_code(accept_differences))
