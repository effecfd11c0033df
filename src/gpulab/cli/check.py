"""`gpulab check`."""

from functools import partial
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from gpulab.cli import options
from gpulab.cli.options import CLUSTER_COMMANDS
from gpulab.cli.output import JsonFile, MarkdownFile, Reports, writable
from gpulab.labs import inventory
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
    pin: Annotated[
        list[str] | None,
        Option(
            metavar="COMPONENT=VERSION",
            help="The version to try the queues on.",
            autocompletion=options.complete_pins,
        ),
    ] = None,
    guarantees: Annotated[
        bool,
        Option("--guarantees", help="Test in a lab that each quota and limit holds."),
    ] = False,
    guarantees_file: Annotated[
        str | None, Argument(metavar="[FILE]", help="More guarantees for --guarantees to test.")
    ] = None,
    search: Annotated[
        str | None, Option(metavar="DURATION", help="Play random jobs in a lab for this long.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed of --search.")] = 0,
    out: Annotated[
        str, Option(metavar="FOLDER", help="Where each fault's scenario is written.")
    ] = "counterexamples",
    json: JsonFile = None,
    markdown: MarkdownFile = None,
) -> None:
    """Find what is wrong with queues. Exits 1 on an error."""
    from gpulab.capture.folder import read_capture
    from gpulab.check import findings
    from gpulab.check.inputs import Sources
    from gpulab.report import check as report
    from gpulab.runner.manifests import manifests_in, read_all

    if (source is None) == (shape is None):
        raise InputError("give the nodes in one way: --from with a capture, or --shape")
    if guarantees_file and not guarantees:
        raise InputError(f"give {guarantees_file} with -f, or after --guarantees")
    terminal = Terminal()
    reports = Reports(terminal.event, None, {report.check_json: json, report.markdown: markdown})
    choices = chosen_in(LabOptions(shape=shape, pins=pin or (), values=values or ()))
    folder = user_path(source or "")
    base = choices.shape or read_capture(folder)
    paths = [found for path in manifests or () for found in manifests_in(user_path(path))]
    given, trials = Sources(base, read_all(paths), values=choices.values), None
    if guarantees or search:
        from gpulab.scenario.arguments import duration
        from gpulab.search.trials import TrialRequest, run_trials

        lab = inventory.describe(inventory.load_inventory("local"), chosen=choices)
        stated = user_path(guarantees_file) if guarantees_file else None
        seconds = duration("--search", search) if search else None
        request = TrialRequest(given, paths, lab, user_path(out), guarantees, stated, seconds, seed)
        writable(request.out / "README.md" if request.out.exists() else request.out)
        trials = partial(run_trials, request, reports.event)
    found = findings.check(given, folder if source else None, trials)
    reports.write(found)
    terminal.print(*report.lines(found))
    raise Exit(found.exit_code)
