"""`gpulab capture`."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from gpulab.cli.options import (
    CLUSTER_COMMANDS,
    lab_options,
)
from gpulab.labs.options import LabOptions, describe
from gpulab.report.terminal import Terminal
from gpulab.support.errors import InputError
from gpulab.support.paths import user_path

app = Typer()


@app.command(rich_help_panel=CLUSTER_COMMANDS)
@lab_options()
def capture(
    options: LabOptions,
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="A new folder, or an earlier capture to replace.")
    ],
    dump: Annotated[
        list[Path] | None,
        Option(
            "--dump",
            metavar="FILE",
            help="Read the output of `kubectl get -o yaml` or `-o json`, and no cluster. "
            "A file, a folder, or - for standard input.",
        ),
    ] = None,
    anonymize: Annotated[bool, Option("--anonymize", help="Replace every name.")] = False,
    keep_label: Annotated[
        list[str] | None,
        Option("--keep-label", metavar="KEY", help="Keep a label that nothing selects on yet."),
    ] = None,
) -> None:
    """Save a cluster's nodes, queues and workloads as YAML. It only reads."""
    from gpulab.capture.anonymization import anonymized
    from gpulab.capture.capture import capture_cluster
    from gpulab.capture.dumps import capture_dumps
    from gpulab.capture.folder import check_destination, write_capture
    from gpulab.kube.client import connect
    from gpulab.report.plan import capture_lines, missing_lines
    from gpulab.targets import target_for

    check_destination(folder := user_path(folder))
    if dump and options.inventory:
        raise InputError("--dump reads no cluster, so it takes no --inventory")
    if dump:
        taken, missing = capture_dumps(dump, keep_label or ())
    else:
        spec, missing = target_for(describe(options)).spec, []
        taken = capture_cluster(connect(spec.kubeconfig), spec.settings, keep_label or ())
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # so that a closed terminal cleans up
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    write_capture(anonymized(taken) if anonymize else taken, folder)
    Terminal().print(*capture_lines(taken, folder), *missing_lines(missing))
