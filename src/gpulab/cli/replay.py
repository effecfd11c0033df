"""`gpulab replay`."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from gpulab.cli.options import (
    CLUSTER_COMMANDS,
    LAB_CONTENTS,
    lab_options,
)
from gpulab.cli.output import JsonFile, Reports
from gpulab.components.registry import COMPONENTS, schedulers
from gpulab.documents import read_documents
from gpulab.labs.options import LabOptions, chosen_in, describe
from gpulab.report.terminal import Terminal
from gpulab.support import progress
from gpulab.support.errors import InputError, LabError
from gpulab.support.paths import DATA, user_path

if TYPE_CHECKING:
    from gpulab.replay.results import Replay
    from gpulab.replay.setups import Configuration

app = Typer()
_Render = Callable[[Any], str]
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
    column: Annotated[
        list[str] | None,
        _option("--column", "OURS=THEIRS", "The trace's name for a column, as in queue=team."),
    ] = None,
    queue: Annotated[
        list[str] | None,
        _option("--queue", "THEIRS=OURS", "The queue for the jobs of one that the trace names."),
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
            "A configuration to try: manifests, a shape or, as NAME=COMPONENT=FILE, Helm values.",
        ),
    ] = None,
    max_wait: Annotated[
        float | None, _option("--max-wait", "SECONDS", "Exit 1 if a job waits longer.")
    ] = None,
    repeats: Annotated[
        int, _option("--repeats", "N", "Make each run N times, to show the spread.", min=1, max=100)
    ] = 1,
    jobs: Annotated[int, _option("--jobs -j", "N", "Make N runs at once.", min=1)] = 1,
    size: Annotated[
        str | None, _option("--size", "POOL", "Find this pool's fewest nodes that meet --target.")
    ] = None,
    target: Annotated[
        str | None, _option("--target", "p95=1h", "The wait to size for: p50, p95, max or mean.")
    ] = None,
    json: JsonFile = None,
    html: Annotated[str | None, _option("--html", "FILE", "Write a page with plots.")] = None,
    markdown: Annotated[str | None, _option("--markdown", "FILE", "Write the tables.")] = None,
) -> None:
    """Run a job trace through the schedulers, in virtual time.

    Exits 1 if a job never starts, on a preemption loop, or if --max-wait or --target is missed.
    """
    from gpulab.capture.folder import read_capture
    from gpulab.replay import series, sizing
    from gpulab.replay.setups import ReplayRequest
    from gpulab.replay.traces import read_trace
    from gpulab.report.replay import page, text
    from gpulab.runner.manifests import read_all

    if max_wait is not None and not (isfinite(max_wait) and max_wait >= 0):
        raise InputError(f"--max-wait takes a number of seconds from 0, not {max_wait:g}")
    if source and options.shape:
        raise InputError("a copy has the capture's nodes, so --from cannot be given with --shape")
    if (size is None) != (target is None):
        raise InputError("--size and --target go together, as in --size h100 --target p95=1h")
    aim = None if target is None else sizing.read_target(target)
    lab = describe(options)
    request = ReplayRequest(
        read_trace(user_path(trace), format, start, end, column or (), queue or ()),
        # What `up` was given for the user's own lab would hide what a capture has.
        replace(lab, choices=chosen_in(options)) if source else lab,
        scheduler or (),
        read_all(map(user_path, files or ())),
        read_capture(user_path(source)) if source else None,
        versions,
        _configurations(config or []),
        max_wait,
        (start, end),
        repeats,
        jobs,
    )
    wanted: dict[_Render, str | Path | None] = {
        text.replay_json: json,
        page.replay_page: html,
        text.markdown: markdown,
    }
    files_wanted = {render: user_path(path) for render, path in wanted.items() if path}
    for path in files_wanted.values():
        if path.exists() and path.samefile(request.trace.path):
            raise InputError("a report would replace the trace; give it another file", path)
    results = _Results(files_wanted)
    for note in request.trace.notes:  # now too, since a replay can take minutes
        progress.say(note)
    try:
        if size is not None and aim:
            found = sizing.size(request, size, aim, text.ReplayProgress(), results.keep)
        else:
            found = series.replay(request, text.ReplayProgress(), results.keep)
    finally:
        unsaved = results.finish()
    if unsaved:
        raise LabError(f"the results are printed, but not saved in {', '.join(unsaved)}")
    raise Exit(found.exit_code)


class _Results:
    """The runs that have finished, which are saved and printed however the command ends."""

    def __init__(self, files: Mapping[_Render, Path]) -> None:
        Reports(lambda _: None, None, files)  # which refuses a file that cannot be written
        self._files = files
        self._latest: Replay | None = None
        self._saved: dict[Path, Replay] = {}

    def keep(self, found: Replay) -> None:
        """Save now too, in case the command is killed. A pipe is written once, at the end."""
        self._latest = found
        for render, path in self._files.items():
            if _is_replaceable(path):
                self._save(found, render, path)

    def finish(self) -> list[str]:
        """Returns the files that could not be written."""
        from gpulab.report.replay.text import lines

        if (found := self._latest) is None:
            return []
        for render, path in self._files.items():
            if self._saved.get(path) is not found:
                self._save(found, render, path)
        Terminal().print(*lines(found))
        return [str(path) for path in self._files.values() if self._saved.get(path) is not found]

    def _save(self, found: Replay, render: _Render, path: Path) -> None:
        try:
            _write(path, render(found))
            self._saved[path] = found
        except OSError as error:  # the disk may have room again after the next run
            progress.say_once(f"Cannot write {path}: {error.strerror}")


def _write(path: Path, text: str) -> None:
    """A write that fails halfway leaves a file as it was, with the earlier runs."""
    if not _is_replaceable(path):
        path.write_text(text, "utf-8", "backslashreplace")
        return
    staged = path.with_name(f".replay-{os.getpid()}.part")
    try:
        staged.write_text(text, "utf-8", "backslashreplace")
        if path.exists():
            shutil.copymode(path, staged)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def _is_replaceable(path: Path) -> bool:
    """Not a pipe, a device, or a link such as /dev/stdout."""
    is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
    return is_plain and os.access(path.parent, os.W_OK)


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
        elif _is_shape(what):
            if own.choices.shape:
                raise InputError(f"--config gives '{name}' two shapes")
            own = replace(own, choices=own.choices.then(chosen_in(LabOptions(shape=what))))
        else:
            own = replace(own, documents=[*own.documents, *read_all([user_path(what)])])
        found[name] = replace(own, sources=[*own.sources, what])
    return found


def _is_shape(given: str) -> bool:
    """A built-in shape's name, a list of nodes, or YAML with a shape's keys and no `kind`."""
    if not (path := user_path(given)).exists():
        return (DATA / "cluster" / "shapes" / f"{path.name}.yaml").exists() and path.name == given
    if not path.is_file():
        return False
    if path.suffix.lower() in (".csv", ".tsv"):
        return True
    keys = {key for document in read_documents(path) for key in document.body}
    return "kind" not in keys and not keys.isdisjoint(("pools", "blocks", "gpus_per_node"))
