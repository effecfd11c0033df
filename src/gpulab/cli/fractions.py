"""The `gpulab fractions` commands."""

import sys
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from gpulab.cli.options import lab_options
from gpulab.cli.reports import JsonFile, writable
from gpulab.labs.options import LabOptions, describe
from gpulab.report import as_json
from gpulab.report.terminal import Terminal

app = Typer(help="Prepare for the GPU fractions of Run:ai v3.0.", no_args_is_help=True)

FormOption = Annotated[
    Literal["guide", "kai"],
    Option(help="As Run:ai's guide has it, or as KAI's validator accepts it."),
]


@app.command("list")
def list_fractions(
    paths: Annotated[
        list[str], Argument(metavar="PATH", help="Files and folders, or - for standard input.")
    ],
    form: FormOption = "guide",
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List each manifest that asks for a fraction, and what it needs. Needs no cluster."""
    from gpulab.fractions.listing import list_fractions
    from gpulab.report.fractions import listing_json, listing_text

    listing = list_fractions(paths, form, sys.stdin.buffer)
    text = listing_json(listing) if json else listing_text(listing)
    _finish(
        text.encode(sys.stdout.encoding, "backslashreplace"), listing.messages, listing.exit_code
    )


@app.command()
def migrate(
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
    report = migrate(paths, form, write=write, check=check, stdin=sys.stdin.buffer, report=json)
    if json:
        json.write_text(migration_json(report), encoding="utf-8")
    _finish(bytes(report.output), report.messages, report.exit_code)


def _finish(output: bytes, messages: list[str], exit_code: int) -> None:
    from gpulab.report.fractions import printable

    sys.stdout.buffer.write(output)
    sys.stdout.flush()
    print("\n".join(map(printable, messages)), file=sys.stderr)
    raise Exit(exit_code)


@app.command()
@lab_options
def check(options: LabOptions, json: JsonFile = None) -> None:
    """Check that a cluster is ready for the fractions of v3.0. Exits 1 if it is not."""
    from gpulab.fractions.check import check

    writable(json)
    checks = check(describe(options))
    Terminal().checks(checks)
    if json:
        json.write_text(as_json.checks(checks), encoding="utf-8")
    raise Exit(int(any(found.fix for found in checks)))
