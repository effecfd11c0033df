"""The `gpulab audit` commands. Each imports its audit when it runs, to keep start-up short."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from gpulab.cli.options import (
    LAB_CONTENTS,
    lab_options,
)
from gpulab.cli.output import HtmlFile, JsonFile, Reports
from gpulab.components.registry import schedulers
from gpulab.labs.options import LabOptions, describe
from gpulab.report.terminal import Terminal
from gpulab.runner.results import Event, FinalSnapshot, Listener

if TYPE_CHECKING:
    from gpulab.audit.findings import Audit

app = Typer(help="Test a scheduler, and show the evidence.", no_args_is_help=True)

Scheduler = Annotated[
    str,
    Option(
        metavar="|".join(schedulers()),
        help="The scheduler to audit.",
        autocompletion=lambda: list(schedulers()),
    ),
]
QueuesFile = Annotated[
    Path | None, Option("--queues", metavar="FILE", help="Manifests of your own queues.")
]
Tenants = Annotated[
    list[str] | None,
    Option("--tenant", metavar="QUEUE", help="One of your queues. Can be repeated."),
]


def _show(audit: Callable[[Listener], Audit], json: Path | None, html: Path | None) -> None:
    from gpulab.report import audits

    def progress(event: Event) -> None:
        if not isinstance(event, FinalSnapshot):
            terminal.event(event)

    terminal, reports = Terminal(), Reports(progress, html, {audits.audit_json: json})
    found = audit(reports.event)
    terminal.print(*audits.evidence(found))
    reports.write(found)
    raise Exit(found.exit_code)


@app.command()
@lab_options(*LAB_CONTENTS, "yes")
def quota(
    options: LabOptions,
    scheduler: Scheduler,
    queues: QueuesFile = None,
    tenants: Tenants = None,
    allow_outage: Annotated[
        bool, Option("--allow-outage", help="Stop controllers in a cluster that is not gpulab's.")
    ] = False,
    json: JsonFile = None,
    html: HtmlFile = None,
) -> None:
    """Does quota fail closed? Exits 1 if anything bypasses it."""
    from gpulab.audit.bench import Queues
    from gpulab.audit.quota import audit

    spec, own = describe(options), Queues(queues, tenants or ())
    run = partial(audit, spec, scheduler, own, approve=options.approve, outage=allow_outage)
    _show(run, json, html)


@app.command()
@lab_options(*LAB_CONTENTS, "yes")
def fairness(
    options: LabOptions,
    scheduler: Scheduler,
    queues: QueuesFile = None,
    tenants: Tenants = None,
    runs: Annotated[int, Option(help="How many times the tenants contend.")] = 3,
    json: JsonFile = None,
    html: HtmlFile = None,
) -> None:
    """Do tenants get their weights, run after run? Exits 1 if not."""
    from gpulab.audit.bench import Queues
    from gpulab.audit.fairness import audit

    spec, own = describe(options), Queues(queues, tenants or ())
    _show(lambda emit: audit(spec, scheduler, own, runs, emit, options.approve), json, html)


@app.command("exit-cost")
@lab_options("shape", "pin")
def exit_cost(
    options: LabOptions,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Your manifests, or folders.")],
    scheduler: Scheduler,
    json: JsonFile = None,
    html: HtmlFile = None,
) -> None:
    """What breaks, and what is silently lost, without this scheduler? Exits 1 if anything is."""
    from gpulab.audit.exit_cost import audit

    spec = describe(options)
    _show(lambda emit: audit(spec, scheduler, paths, emit), json, html)
