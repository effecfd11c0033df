"""The `gpulab fractions` commands."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Exit, Option, Typer

from gpulab.cli.options import lab_options
from gpulab.cli.output import JsonFile, writable
from gpulab.labs.options import LabOptions, describe
from gpulab.report import as_json
from gpulab.report.terminal import Terminal
from gpulab.support.text import one_line

app = Typer(help="Upgrade to the GPU fractions of Run:ai v3.0.", no_args_is_help=True)

FormOption = Annotated[
    Literal["guide", "kai"],
    Option(
        help="As Run:ai's guide has it, or as KAI's validator accepts it. "
        "Unless it is given, a manifest that KAI refuses in the guide's form is exit 1."
    ),
]
NamespaceOption = Annotated[
    str | None,
    Option(
        "--namespace", "-n", metavar="NAME", help="Where the probe pods run: a Run:ai project's."
    ),
]
ImageOption = Annotated[
    str | None, Option("--image", metavar="IMAGE", help="For the probe pods. It needs python3.")
]


@app.command("list")
def list_fractions(
    context: Context,
    paths: Annotated[
        list[str], Argument(metavar="PATH", help="Files and folders, or - for standard input.")
    ],
    form: FormOption = "guide",
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List each manifest that asks for a fraction, and what it needs. Needs no cluster."""
    from gpulab.fractions.listing import list_fractions
    from gpulab.report.fractions import listing_json, listing_text

    listing = list_fractions(paths, form if _form_is_given(context) else None, sys.stdin.buffer)
    text = listing_json(listing) if json else listing_text(listing)
    _finish(
        text.encode(sys.stdout.encoding, "backslashreplace"), listing.messages, listing.exit_code
    )


@app.command()
def migrate(
    context: Context,
    paths: Annotated[
        list[str], Argument(metavar="PATH", help="Files and folders, or - to filter a stream.")
    ],
    write: Annotated[bool, Option("--write", help="Change the files, each atomically.")] = False,
    check: Annotated[
        bool, Option("--check", help="List what still needs migrating; exit 1 if anything does.")
    ] = False,
    form: FormOption = "guide",
    json: JsonFile = None,
) -> None:
    """Turn RUNAI_GPU_MEMORY_LIMIT into its annotation, and print the diff. Needs no cluster."""
    from gpulab.fractions.migrate import migrate
    from gpulab.report.fractions import migration_json

    writable(json)
    chosen = form if _form_is_given(context) else None
    report = migrate(paths, chosen, write=write, check=check, stdin=sys.stdin.buffer, report=json)
    if json:
        json.write_text(migration_json(report), encoding="utf-8")
    _finish(bytes(report.output), report.messages, report.exit_code)


def _form_is_given(context: Context) -> bool:
    source = context.get_parameter_source("form")
    return source is not None and source.name != "DEFAULT"


def _finish(output: bytes, messages: list[str], exit_code: int) -> None:
    if sys.stdout.isatty():  # as text, so that control characters are escaped
        sys.stdout.write(output.decode(sys.stdout.encoding, "backslashreplace"))
    else:
        sys.stdout.buffer.write(output)
    sys.stdout.flush()
    print("\n".join(map(one_line, messages)), file=sys.stderr)
    raise Exit(exit_code)


@app.command()
@lab_options()
def check(options: LabOptions, json: JsonFile = None) -> None:
    """Check that a cluster is ready for the fractions of v3.0. Exits 1 if it is not."""
    from gpulab.fractions.readiness import check

    writable(json)
    checks = check(describe(options))
    Terminal().checks(checks)
    if json:
        json.write_text(as_json.checks(checks), encoding="utf-8")
    raise Exit(int(any(found.fix for found in checks)))


@app.command()
@lab_options("pin", "values", "yes")
def upgrade(
    options: LabOptions,
    order: Annotated[
        Literal["stack-first", "platform-first"],
        Option(help="The drivers and the GPU Operator first, or Run:ai or KAI first."),
    ],
    dry: Annotated[bool, Option("--dry", help="Print the runbook, and change nothing.")] = False,
    folder: Annotated[
        Path | None, Option(metavar="PATH", help="Where the manifests and the progress are kept.")
    ] = None,
    namespace: NamespaceOption = None,
    image: ImageOption = None,
    json: JsonFile = None,
) -> None:
    """Stop fractions, upgrade, submit them again and verify. Run it again to resume."""
    from gpulab.fractions import commands
    from gpulab.fractions.probes import Probing
    from gpulab.fractions.upgrade.runbook import runbook
    from gpulab.report.fraction_upgrade import UpgradePrinter, outcome_json, runbook_json
    from gpulab.spec.state import lab_lock

    writable(json)
    printer, probing = UpgradePrinter(Terminal()), Probing(namespace, image)
    if dry:
        steps = runbook(commands.prepare(options, order, folder, probing, printer.line))
        for step in steps:
            printer.step(step)
        report, exit_code = runbook_json(order, steps), 0
    else:
        with lab_lock(describe(options).name):
            context = commands.prepare(options, order, folder, probing, printer.line)
            outcome = commands.upgrade(options, context, printer.step)
        printer.outcome(outcome)
        report, exit_code = outcome_json(outcome), outcome.exit_code
    if json:
        json.write_text(report, encoding="utf-8")
    raise Exit(exit_code)


@app.command()
@lab_options("pin", "yes")
def verify(
    options: LabOptions,
    namespace: NamespaceOption = None,
    image: ImageOption = None,
    json: JsonFile = None,
) -> None:
    """Check that fractions work after the upgrade, with a pod on each node.

    Exits 1 if a check fails, and 3 if no real GPU was free to try.
    """
    from gpulab.fractions.commands import verify_lab
    from gpulab.fractions.probes import Probing
    from gpulab.fractions.verification import exit_code
    from gpulab.report.fraction_upgrade import UpgradePrinter

    writable(json)
    checks = verify_lab(options, Probing(namespace, image))
    UpgradePrinter(Terminal()).checks(checks)
    if json:
        json.write_text(as_json.checks(checks), encoding="utf-8")
    raise Exit(exit_code(checks))
