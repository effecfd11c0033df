"""`gpulab replay`."""

from __future__ import annotations

from dataclasses import replace
from math import isfinite
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from gpulab.cli.options import (
    CLUSTER_COMMANDS,
    LAB_CONTENTS,
    lab_options,
)
from gpulab.cli.output import JsonFile, Reports
from gpulab.components.registry import COMPONENTS, schedulers
from gpulab.labs.options import LabOptions, chosen_in, describe
from gpulab.report.terminal import Terminal
from gpulab.support import progress
from gpulab.support.errors import InputError
from gpulab.support.paths import user_path

if TYPE_CHECKING:
    from gpulab.replay.setups import Configuration

app = Typer()
_SCHEDULERS = [name for name, found in schedulers().items() if found.can_replay]


def _option(flags: str, metavar: str, help: str, **more: Any) -> Any:
    return Option(*flags.split(), metavar=metavar, help=help, show_default=False, **more)


@app.command(rich_help_panel=CLUSTER_COMMANDS)
@lab_options(*LAB_CONTENTS)
def replay(
    options: LabOptions,
    trace: Annotated[str, Argument(metavar="TRACE", help="Jobs, as CSV or from sacct.")],
    format: Annotated[
        str | None, _option("--format", "gpulab|openb|sacct", "By default, read from the header.")
    ] = None,
    start: Annotated[
        str | None,
        _option("--start", "TIME", "Skip jobs submitted before this: 90, 148d or a date."),
    ] = None,
    end: Annotated[
        str | None,
        _option("--end", "TIME", "Skip jobs submitted from this time on. A length works too: +1d."),
    ] = None,
    scheduler: Annotated[
        list[str] | None,
        _option(
            "--scheduler",
            "|".join(_SCHEDULERS),
            "A scheduler to try. Can be repeated.",
            autocompletion=lambda: _SCHEDULERS,
        ),
    ] = None,
    files: Annotated[
        list[str] | None, _option("--filename -f", "PATH", "Manifests of the queues.")
    ] = None,
    source: Annotated[
        str | None, _option("--from", "FOLDER", "A capture, for its nodes and queues.")
    ] = None,
    versions: Annotated[
        str | None, _option("--versions", "COMPONENT=A,B", "Versions to try.")
    ] = None,
    config: Annotated[
        list[str] | None,
        _option(
            "--config",
            "NAME=PATH",
            "A configuration to try: manifests or, as NAME=COMPONENT=FILE, Helm values.",
        ),
    ] = None,
    max_wait: Annotated[
        float | None, _option("--max-wait", "SECONDS", "Exit 1 if a job waits longer.")
    ] = None,
    json: JsonFile = None,
    html: Annotated[str | None, _option("--html", "FILE", "Write a page with plots.")] = None,
) -> None:
    """Run a job trace through the schedulers, in virtual time. Exits 1 if a job never starts."""
    from gpulab.capture.folder import read_capture
    from gpulab.replay import runs
    from gpulab.replay.setups import ReplayRequest
    from gpulab.replay.traces import read_trace
    from gpulab.report.replay import page, text
    from gpulab.runner.manifests import read_all

    if max_wait is not None and not (isfinite(max_wait) and max_wait >= 0):
        raise InputError(f"--max-wait takes a number of seconds from 0, not {max_wait:g}")
    if source and options.shape:
        raise InputError("a copy has the capture's nodes, so --from cannot be given with --shape")
    lab = describe(options)
    request = ReplayRequest(
        read_trace(user_path(trace), format, start, end),
        # What `up` was given for the user's own lab would hide what a capture has.
        replace(lab, choices=chosen_in(options)) if source else lab,
        scheduler or (),
        read_all(map(user_path, files or ())),
        read_capture(user_path(source)) if source else None,
        versions,
        _configurations(config or []),
        max_wait,
    )
    page_file = user_path(html) if html else None
    for path in filter(None, (json, page_file)):
        if path.exists() and path.samefile(request.trace.path):
            raise InputError("a report would replace the trace; give it another file", path)
    reports = Reports(lambda _: None, None, {text.replay_json: json, page.replay_page: page_file})
    for note in request.trace.notes:  # now too, since a replay can take minutes
        progress.say(note)
    found = runs.replay(request, text.ReplayProgress())
    reports.write(found)
    Terminal().print(*text.lines(found))
    raise Exit(found.exit_code)


def _configurations(given: list[str]) -> dict[str, Configuration]:
    """Several with one name make one configuration."""
    from gpulab.replay.setups import Configuration
    from gpulab.runner.manifests import read_all

    found: dict[str, Configuration] = {}
    for text in given:
        name, _, what = text.partition("=")
        if not name or not what:
            raise InputError(f"--config takes NAME=PATH or NAME=COMPONENT=FILE, not '{text}'")
        own = found.get(name, Configuration())
        if "=" in what and what.partition("=")[0] in COMPONENTS:
            own = replace(own, choices=own.choices.then(chosen_in(LabOptions(values=[what]))))
        else:
            own = replace(own, documents=[*own.documents, *read_all([user_path(what)])])
        found[name] = own
    return found
