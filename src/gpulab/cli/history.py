"""`gpulab history`."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from gpulab.cli.options import CLUSTER_COMMANDS, lab_options
from gpulab.cli.output import writable
from gpulab.labs.options import LabOptions, describe
from gpulab.report.terminal import Terminal
from gpulab.scenario.arguments import duration
from gpulab.support.errors import InputError
from gpulab.support.paths import user_path

app = Typer()
_DELETED_JOBS = "A job that was deleted is missing. --follow records each job as it ends."


@app.command(rich_help_panel=CLUSTER_COMMANDS)
@lab_options()
def history(
    options: LabOptions,
    path: Annotated[
        Path, Argument(metavar="FILE", help="A new file, or an earlier history to add to.")
    ],
    follow: Annotated[
        bool, Option("--follow", help="Go on adding each job as it ends, until Ctrl-C.")
    ] = False,
    prometheus: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Read kube-state-metrics' series, and no cluster. "
            "A token goes in GPULAB_PROMETHEUS_TOKEN.",
        ),
    ] = None,
    since: Annotated[
        str | None, Option(metavar="DURATION", help="Only jobs submitted within this time, as 7d.")
    ] = None,
    anonymize: Annotated[bool, Option("--anonymize", help="Replace every name.")] = False,
) -> None:
    """Write a cluster's past jobs as a trace, for `replay` and `when`. It only reads."""
    from gpulab.kube.client import connect
    from gpulab.replay.history.cluster import Recorder, listed_jobs
    from gpulab.replay.history.file import HistoryFile
    from gpulab.replay.history.jobs import LeftOut, PastRun
    from gpulab.replay.history.prometheus import RETENTION, prometheus_jobs
    from gpulab.report.history import lines
    from gpulab.targets import target_for

    if prometheus is not None and (follow or options.inventory):
        other = "--follow" if follow else "--inventory"
        raise InputError(f"--prometheus reads no cluster, so it takes no {other}")
    seconds = None if since is None else duration("--since", since)
    if (path := user_path(path).resolve()).exists() and not path.is_file():
        raise InputError("a history is added to later, so it must be a plain file", path)
    writable(path)
    file = HistoryFile(path, "c" if prometheus is None else "p", anonymize)
    with file.locked():
        if prometheus is not None:
            jobs, now, notes = prometheus_jobs(prometheus, seconds or RETENTION)
        elif follow:
            with suppress(KeyboardInterrupt):
                Recorder(target_for(describe(options)).spec.kubeconfig, file, seconds).follow()
            return
        else:
            jobs, now = listed_jobs(connect(target_for(describe(options)).spec.kubeconfig))
            notes = [_DELETED_JOBS]
        runs = [job.run for job in jobs if isinstance(job.run, PastRun)]
        runs = [run for run in runs if not seconds or run.submit >= now - seconds]
        added = file.merge(runs)
    left_out = Counter(job.run for job in jobs if isinstance(job.run, LeftOut))
    Terminal().print(*lines(path, runs, len(added), left_out, now), *notes)
