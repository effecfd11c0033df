"""The commands. Each docstring is that command's help."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from gpulab.cli import audit, completion, fractions
from gpulab.cli.options import lab_options
from gpulab.cli.reports import HtmlFile, JsonFile, JunitFile, Reports
from gpulab.engine import discovery, labs, overview, runner, scaffold
from gpulab.engine.labs import Options
from gpulab.model.errors import InputError, LabError
from gpulab.report import as_json, junit
from gpulab.report.terminal import Terminal
from gpulab.report.tutor import Tutor
from gpulab.targets import target_for

app = Typer(
    help="Labs for Kubernetes GPU schedulers: which workloads run, which wait, and why.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.add_typer(audit.app, name="audit")
app.add_typer(fractions.app, name="fractions")

JsonFlag = Annotated[bool, Option("--json", help="Print JSON.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"gpulab {version('gpulab')}")
        raise Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command("list")
def list_scenarios(
    folder: Annotated[str | None, Argument(help="A folder of your own scenarios.")] = None,
    json: JsonFlag = False,
) -> None:
    """List the scenario library."""
    scenarios = [
        discovery.load(found) for found in discovery.find(folder or str(discovery.LIBRARY))
    ]
    if json:
        print(as_json.scenarios(scenarios), end="")
    else:
        Terminal().scenarios(scenarios)


@app.command()
@lab_options
def run(
    options: Options,
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[SCENARIO]...", help="A name or a folder.", autocompletion=completion.scenarios
        ),
    ] = None,
    everything: Annotated[bool, Option("--all", help="Run the whole library.")] = False,
    control: Annotated[
        bool, Option("--control", help="Run each one's control, which must fail.")
    ] = False,
    keep: Annotated[
        bool, Option("--keep", help="Leave the last scenario's objects in the lab.")
    ] = False,
    step: Annotated[
        bool, Option("--step", help="Ask and pause before each step, and show the lab after it.")
    ] = False,
    repeat: Annotated[
        int, Option(metavar="N", min=1, help="Run them N times, and say how often each passed.")
    ] = 1,
    jobs: Annotated[
        int, Option("--jobs", "-j", metavar="N", min=1, help="Run them in N labs at once.")
    ] = 1,
    json: JsonFile = None,
    junit_file: JunitFile = None,
    html: HtmlFile = None,
) -> None:
    """Run scenarios, bringing up whatever is missing."""
    if bool(names) == everything:
        raise InputError("name a scenario or give --all, not both; `gpulab list` shows the library")
    if jobs > 1 and (step or keep):
        flag = "--step" if step else "--keep"
        raise InputError(f"{flag} works on one lab, so it cannot be combined with --jobs")
    found = [discovery.find(name) for name in names or [str(discovery.LIBRARY)]]
    scenarios = [discovery.load(folder) for folders in found for folder in folders]
    named = {folders[0].resolve().name for folders in found if len(folders) == 1}
    lab, terminal = labs.describe(options), Tutor() if step else Terminal()
    reports = Reports(terminal.event, html, {as_json.report: json, junit.report: junit_file})
    if jobs > 1:
        from gpulab.engine import parallel

        report = parallel.run(
            lab, scenarios, reports.event, jobs, control=control, named=named, repeat=repeat
        )
    else:
        report = runner.run(
            lab, scenarios, reports.event, control=control, keep=keep, named=named, repeat=repeat
        )
    reports.write(report)
    terminal.summary(report)
    raise Exit(report.exit_code)


@app.command()
def new(
    name: Annotated[Path, Argument(metavar="NAME", help="The folder to make.")],
    source: Annotated[
        str,
        Option(
            "--from",
            metavar="SCENARIO",
            help="The one to copy.",
            autocompletion=completion.scenarios,
        ),
    ] = scaffold.STARTER,
) -> None:
    """Make a working scenario of your own, to edit."""
    # A bare name would mean the library's scenario, if it has one of that name.
    called = shlex.quote(str(name) if name.is_absolute() else f"./{name}")
    scaffold.copy(source, name, called)
    print(f"Made {name}, a copy of {source}. Edit its {discovery.FILE} and manifests, and then:")
    print(f"  gpulab run {called} --step")


@app.command()
@lab_options
def compare(
    options: Options,
    names: Annotated[
        list[str],
        Argument(
            metavar="SCENARIO...", help="A name or a folder.", autocompletion=completion.scenarios
        ),
    ],
    versions: Annotated[str, Option(metavar="COMPONENT=A,B", help="The versions to compare.")],
    json: JsonFile = None,
    html: HtmlFile = None,
) -> None:
    """Run scenarios on each version, in a lab of its own. Exits 1 if any outcome differs."""
    from gpulab.audit.compare import compare
    from gpulab.report import audits

    scenarios = [discovery.load(folder) for name in names for folder in discovery.find(name)]
    lab, terminal = labs.describe(options), Terminal()
    reports = Reports(terminal.event, html, {audits.comparison_json: json})
    comparison = compare(lab, versions, scenarios, reports.event)
    terminal.print(*audits.table(comparison))
    reports.write(comparison)
    raise Exit(comparison.exit_code)


@app.command()
@lab_options
def up(
    options: Options,
    components: Annotated[
        list[str] | None,
        Argument(
            metavar="[COMPONENT]...",
            help="Without any: the inventory's.",
            autocompletion=completion.components,
        ),
    ] = None,
    dry: Annotated[
        bool, Option("--dry", help="List what would change, and change nothing.")
    ] = False,
    prefetch: Annotated[
        bool,
        Option(
            "--prefetch",
            help="Get all that scenarios need to run with no network. Name scenarios or "
            "components; without any, the whole library.",
        ),
    ] = False,
) -> None:
    """Bring the lab up, or mend it. Later commands remember its shape, pins and values."""
    lab, terminal = labs.describe(options, afresh=True), Terminal()
    if prefetch:
        lab, components = labs.stocked(lab, components or ()), None
    changes = labs.up(lab, components or (), terminal.event, dry)
    if not changes:
        terminal.print(f"Lab '{lab.name}' is up. No changes.")
    elif dry:
        terminal.print(f"Lab '{lab.name}' would change:", *(f"  {change}" for change in changes))
    else:
        terminal.print(f"Lab '{lab.name}' is up. Its kubeconfig is {lab.kubeconfig}")


@app.command()
@lab_options
def status(
    options: Options,
    json: JsonFlag = False,
    watch: Annotated[bool, Option("--watch", "-w", help="Follow it, until Ctrl-C.")] = False,
) -> None:
    """Show the GPU map, the queues, and why each workload waits."""
    lab = labs.describe(options)
    if watch:
        with suppress(KeyboardInterrupt):
            _follow(overview.follow(lab), json)
        return
    found = overview.overview(lab)
    if json:
        print(as_json.overview(found), end="")
    else:
        Terminal().overview(found)
    raise Exit(LabError.exit_code if any(each.problem for each in found.components) else 0)


def _follow(frames: Iterable[overview.Overview], json: bool) -> None:
    if json:
        for frame in frames:
            print(as_json.overview(frame, one_line=True), end="", flush=True)
    else:
        Terminal().follow(frames)


@app.command()
@lab_options
def kubeconfig(options: Options) -> None:
    """Print the path of the lab's own kubeconfig."""
    lab = labs.describe(options)
    if not lab.kubeconfig.exists():
        raise LabError(f"lab '{lab.name}' is not up; start it with `gpulab up`")
    print(lab.kubeconfig)


@app.command()
@lab_options
def clean(
    options: Options,
    scenario: Annotated[
        str | None,
        Argument(help="Without it: every scenario.", autocompletion=completion.scenarios),
    ] = None,
) -> None:
    """Remove what kept or interrupted runs left in the lab."""
    terminal = Terminal()
    cleaned = labs.clean(labs.describe(options), scenario, terminal.event)
    terminal.print(f"Cleaned up after {', '.join(cleaned)}." if cleaned else "Nothing to clean.")


@app.command()
@lab_options
def down(options: Options) -> None:
    """Remove the lab. The cache of downloads and builds stays."""
    lab = labs.describe(options, afresh=True)
    print(f"Lab '{lab.name}' is gone." if labs.down(lab) else f"There is no lab '{lab.name}'.")


@app.command()
@lab_options
def doctor(options: Options) -> None:
    """Check that this machine can run the lab, and say how to mend what it cannot."""
    checks = target_for(labs.describe(options)).checks()
    Terminal().checks(checks)
    raise Exit(1 if any(check.mend for check in checks) else 0)
