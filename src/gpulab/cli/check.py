"""`gpulab check`."""

from typing import Annotated

from typer import Exit, Option, Typer

from gpulab.cli import options
from gpulab.cli.options import CLUSTER_COMMANDS
from gpulab.cli.output import JsonFile, MarkdownFile, Reports
from gpulab.labs.options import LabOptions, chosen_in
from gpulab.report.terminal import Terminal
from gpulab.support.errors import InputError
from gpulab.support.paths import user_path

app = Typer()


@app.command(rich_help_panel=CLUSTER_COMMANDS)
def check(
    source: Annotated[
        str | None, Option("--from", metavar="FOLDER", help="A folder made by `gpulab capture`.")
    ] = None,
    shape: Annotated[
        str | None,
        Option(
            metavar="NAME|PATH",
            help="The nodes, in place of a capture.",
            autocompletion=options.complete_shapes,
        ),
    ] = None,
    manifests: Annotated[
        list[str] | None,
        Option("--filename", "-f", metavar="PATH", help="Manifests or a kustomization."),
    ] = None,
    values: Annotated[
        list[str] | None, Option(metavar="COMPONENT=FILE", help="A scheduler's Helm values.")
    ] = None,
    json: JsonFile = None,
    markdown: MarkdownFile = None,
) -> None:
    """Find what is wrong with queues, with no lab. Exits 1 on an error."""
    from gpulab.capture.folder import read_capture
    from gpulab.check import findings
    from gpulab.check.inputs import Sources
    from gpulab.report import check as report
    from gpulab.runner.manifests import read_all

    if (source is None) == (shape is None):
        raise InputError("give the nodes in one way: --from with a capture, or --shape")
    terminal = Terminal()
    reports = Reports(terminal.event, None, {report.check_json: json, report.markdown: markdown})
    choices = chosen_in(LabOptions(shape=shape, values=values or ()))
    folder = user_path(source or "")
    base = choices.shape or read_capture(folder)
    applied = read_all(map(user_path, manifests or ()))
    found = findings.check(
        Sources(base, applied, values=choices.values), folder if source else None
    )
    reports.write(found)
    terminal.print(*report.lines(found))
    raise Exit(found.exit_code)
