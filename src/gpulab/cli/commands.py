"""The commands. Each docstring is that command's help."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from gpulab.cli import (
    audit,
    capture,
    check,
    examples,
    fractions,
    history,
    learn,
    options,
    plan,
    replay,
    status,
    when,
)
from gpulab.cli.options import (
    AUDIT_COMMANDS,
    LAB_COMMANDS,
    LAB_CONTENTS,
    SCENARIO_COMMANDS,
    lab_options,
)
from gpulab.cli.output import HtmlFile, JsonFile, JsonFlag, JunitFile, Reports
from gpulab.labs import lifecycle
from gpulab.labs.copies import request_for_up
from gpulab.labs.options import LabOptions, describe, fresh_request
from gpulab.learn import course
from gpulab.provision.checks import Check
from gpulab.report import as_json, junit
from gpulab.report.terminal import Terminal, Tutor
from gpulab.runner.results import Event
from gpulab.scenario import loader
from gpulab.suite import sequential
from gpulab.support.errors import InputError, LabError
from gpulab.support.paths import user_path
from gpulab.targets import target_for

app = Typer(
    help="Labs for Kubernetes GPU schedulers: which workloads run, which wait, and why.\n\n"
    f"Start with `gpulab run {loader.STARTER} --keep`, which makes a lab on this machine and "
    "runs one scenario in it. Then look at the lab with `gpulab status`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for module in (status, when, capture, check, plan, history, replay, examples, learn):
    app.add_typer(module.app)
app.add_typer(audit.app, name="audit", rich_help_panel=AUDIT_COMMANDS)
app.add_typer(fractions.app, name="fractions", rich_help_panel=AUDIT_COMMANDS)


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


@app.command("list", rich_help_panel=SCENARIO_COMMANDS)
def list_scenarios(
    folder: Annotated[str | None, Argument(help="A folder of your own scenarios.")] = None,
    json: JsonFlag = False,
) -> None:
    """List the scenario library."""
    scenarios = [loader.load(found) for found in loader.find(folder or str(loader.LIBRARY))]
    if json:
        print(as_json.scenarios(scenarios), end="")
    else:
        Terminal().scenarios(scenarios)


@app.command(rich_help_panel=SCENARIO_COMMANDS)
@lab_options(*LAB_CONTENTS, "yes")
def run(
    options: LabOptions,
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[SCENARIO]...",
            help="A library name or a folder.",
            autocompletion=options.complete_scenarios,
        ),
    ] = None,
    everything: Annotated[bool, Option("--all", help="Run the whole library.")] = False,
    control: Annotated[
        bool, Option("--control", help="Run each scenario's control, which must fail.")
    ] = False,
    keep: Annotated[
        bool, Option("--keep", help="Leave the last scenario's objects in the lab.")
    ] = False,
    step: Annotated[
        bool, Option("--step", help="Ask and pause before each step, and show the lab after it.")
    ] = False,
    repeat: Annotated[
        int,
        Option(
            metavar="N", min=1, max=100_000, help="Run each scenario N times, and count the passes."
        ),
    ] = 1,
    jobs: Annotated[
        int, Option("--jobs", "-j", metavar="N", min=1, help="Run the scenarios in N labs at once.")
    ] = 1,
    json: JsonFile = None,
    junit_file: JunitFile = None,
    html: HtmlFile = None,
    web: status.WebFlag = False,
    port: status.Port = None,
) -> None:
    """Run scenarios, bringing up whatever is missing."""
    if bool(names) == everything:
        raise InputError("name a scenario or give --all, not both; `gpulab list` shows the library")
    if jobs > 1 and (step or keep or web):
        flag = "--step" if step else "--keep" if keep else "--web"
        raise InputError(f"{flag} works on one lab, so it cannot be combined with --jobs")
    found = [loader.find(name) for name in names or [str(loader.LIBRARY)]]
    scenarios = [loader.load(folder) for folders in found for folder in folders]
    named = {folders[0].resolve().name for folders in found if len(folders) == 1}
    spec, terminal = describe(options), Tutor() if step else Terminal()
    reports = Reports(terminal.event, html, {as_json.report: json, junit.report: junit_file})
    with status.live_page(spec, web, port) as show:

        def emit(event: Event) -> None:
            show(event)  # first, since the terminal may wait for an answer
            reports.event(event)

        if jobs > 1:
            from gpulab.suite import parallel

            report = parallel.run(
                spec, scenarios, emit, jobs, control=control, named=named, repeat=repeat
            )
        else:
            report = sequential.run(
                spec,
                scenarios,
                emit,
                control=control,
                keep=keep,
                named=named,
                repeat=repeat,
                approve=options.approve,
            )
    reports.write(report)
    terminal.summary(report)
    raise Exit(report.exit_code)


@app.command(rich_help_panel=SCENARIO_COMMANDS)
def new(
    context: Context,
    name: Annotated[
        Path,
        Argument(metavar="NAME", help="The folder to make.", callback=lambda path: user_path(path)),
    ],
    source: Annotated[
        str,
        Option(
            "--from",
            metavar="SCENARIO",
            help=f"The scenario to copy. With --exercise, the default is {course.STARTER}.",
            autocompletion=options.complete_scenarios,
        ),
    ] = loader.STARTER,
    exercise: Annotated[
        bool, Option("--exercise", help="Make an exercise for `gpulab learn`.")
    ] = False,
) -> None:
    """Make a working scenario or exercise of your own, to edit."""
    # A bare name would mean the library's scenario, if it has one of that name.
    called = shlex.quote(str(name) if name.is_absolute() else f"./{name}")
    if exercise:
        if (given := context.get_parameter_source("source")) and given.name == "DEFAULT":
            source = course.STARTER
        if course.is_collection(source):
            raise InputError(
                "--from takes one exercise, and this folder holds several", Path(source)
            )
        original = course.load(course.folders(source)[0]).scenario.folder
    loader.copy_scenario(str(original) if exercise else source, name, called)
    print(f"Made {name}, a copy of {source}. Edit its {loader.FILE} and manifests, and then:")
    print(f"  gpulab learn {called}" if exercise else f"  gpulab run {called} --step")


@app.command(rich_help_panel=SCENARIO_COMMANDS)
@lab_options(*LAB_CONTENTS)
def compare(
    options: LabOptions,
    names: Annotated[
        list[str],
        Argument(
            metavar="SCENARIO...",
            help="A library name or a folder.",
            autocompletion=options.complete_scenarios,
        ),
    ],
    versions: Annotated[str, Option(metavar="COMPONENT=A,B", help="The versions to compare.")],
    json: JsonFile = None,
    html: HtmlFile = None,
) -> None:
    """Run scenarios on each version, in a lab of its own. Exits 1 if any outcome differs."""
    from gpulab.audit.compare import compare
    from gpulab.report import audits

    scenarios = [loader.load(folder) for name in names for folder in loader.find(name)]
    spec, terminal = describe(options), Terminal()
    reports = Reports(terminal.event, html, {audits.comparison_json: json})
    comparison = compare(spec, versions, scenarios, reports.event)
    terminal.print(*audits.table(comparison))
    reports.write(comparison)
    raise Exit(comparison.exit_code)


@app.command(rich_help_panel=LAB_COMMANDS)
@lab_options(*LAB_CONTENTS, "yes")
def up(
    options: LabOptions,
    components: Annotated[
        list[str] | None,
        Argument(
            metavar="[COMPONENT]...",
            help="The components to install. By default, the inventory's.",
            autocompletion=options.complete_components,
        ),
    ] = None,
    dry: Annotated[
        bool, Option("--dry", help="List what would change, and change nothing.")
    ] = False,
    prefetch: Annotated[
        bool,
        Option(
            "--prefetch",
            help="Download all that scenarios need to run with no network. Name scenarios or "
            "components; by default, the whole library.",
        ),
    ] = False,
    source: Annotated[
        str | None, Option("--from", metavar="FOLDER", help="Make the lab a copy of this capture.")
    ] = None,
) -> None:
    """Bring the lab up, or repair it. Later commands remember its shape, pins and values."""
    terminal = Terminal()
    if source is None:
        request = request_for_up(options)
        spec = request.spec
        if prefetch:
            request, components = lifecycle.with_prefetch(request, components or ()), None
        changes = lifecycle.up(request, components or (), terminal.event, dry=dry)
    elif prefetch:
        raise InputError("--prefetch is for scenarios, so it cannot be combined with --from")
    else:
        from gpulab.capture.folder import read_capture
        from gpulab.plan.copy import up_from
        from gpulab.report.plan import copy_lines

        capture = read_capture(user_path(source))
        copied = up_from(capture, options, components or (), terminal.event, dry)
        spec, changes = copied.spec, list(copied.changes)
        terminal.print(*copy_lines(copied.fidelity, copied.omissions))
    if not changes:
        terminal.print(f"Lab '{spec.name}' is up. No changes.")
    elif dry:
        terminal.print(f"Lab '{spec.name}' would change:", *(f"  {change}" for change in changes))
    else:
        terminal.print(f"Lab '{spec.name}' is up. Its kubeconfig is {spec.kubeconfig}")


@app.command(rich_help_panel=LAB_COMMANDS)
@lab_options()
def kubeconfig(options: LabOptions) -> None:
    """Print the path of the lab's own kubeconfig."""
    spec = describe(options)
    if not spec.kubeconfig.exists():
        raise LabError(f"lab '{spec.name}' is not up; start it with `gpulab up`")
    print(spec.kubeconfig)


@app.command(rich_help_panel=LAB_COMMANDS)
@lab_options("yes")
def clean(
    options: LabOptions,
    scenario: Annotated[
        str | None,
        Argument(help="By default, every scenario.", autocompletion=options.complete_scenarios),
    ] = None,
) -> None:
    """Remove what kept or interrupted runs left in the lab."""
    terminal = Terminal()
    cleaned = lifecycle.clean(describe(options), scenario, terminal.event, options.approve)
    terminal.print(f"Cleaned up after {', '.join(cleaned)}." if cleaned else "Nothing to clean.")


@app.command(rich_help_panel=LAB_COMMANDS)
@lab_options("yes")
def down(options: LabOptions) -> None:
    """Remove the lab. The cache of downloads and builds stays."""
    spec = fresh_request(options).spec
    existed = lifecycle.down(spec, options.approve)
    print(f"Lab '{spec.name}' is gone." if existed else f"There is no lab '{spec.name}'.")


@app.command(rich_help_panel=LAB_COMMANDS)
@lab_options("shape", "pin", "program", "chart")
def doctor(options: LabOptions) -> None:
    """Check that this machine can run the lab, and say how to fix each failed check."""
    target = target_for(describe(options))
    why = target.fixed_clock_reason()
    skipped = f"cannot be moved, so scenarios that call lab.advance are skipped: {why}"
    checks = [Check("clock", skipped if why else "can be moved"), *target.checks()]
    Terminal().checks(checks)
    raise Exit(1 if any(check.fix for check in checks) else 0)
