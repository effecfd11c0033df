"""`gpulab when`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option, Typer

from gpulab.cli.options import CLUSTER_COMMANDS, lab_options
from gpulab.cli.output import JsonFlag
from gpulab.cli.plan import TriesOption
from gpulab.cli.status import Namespace, WorkloadName
from gpulab.labs import inventory
from gpulab.labs.options import LabOptions, describe
from gpulab.report import as_json
from gpulab.report.terminal import Terminal
from gpulab.support.errors import InputError
from gpulab.support.paths import user_path

app = Typer()


@app.command(rich_help_panel=CLUSTER_COMMANDS)
@lab_options()
def when(
    options: LabOptions,
    workload: WorkloadName = None,
    namespace: Namespace = None,
    source: Annotated[
        str | None,
        Option("--from", metavar="FOLDER", help="A capture, in place of the cluster itself."),
    ] = None,
    history: Annotated[
        str | None,
        Option(metavar="TRACE", help="Past jobs, from which to estimate when others end."),
    ] = None,
    accept_differences: Annotated[
        bool,
        Option("--accept-differences", help="Answer even if the copy differs from the cluster."),
    ] = False,
    tries: TriesOption = None,
    json: JsonFlag = False,
) -> None:
    """Say when a waiting workload will start, by letting time pass in a copy. It only reads."""
    from gpulab.capture.capture import capture_cluster
    from gpulab.capture.folder import read_capture
    from gpulab.kube.client import connect
    from gpulab.plan.ends import PastJob
    from gpulab.plan.when import Question, when
    from gpulab.replay.traces import read_trace
    from gpulab.report.when import lines
    from gpulab.targets import target_for

    if source and options.inventory:
        raise InputError("--from reads no cluster, so it takes no --inventory")
    jobs = read_trace(user_path(history)).jobs if history else ()
    past = [PastJob(j.name, j.queue, j.total_gpus, j.duration) for j in jobs if not j.still_runs]
    if source:
        capture = read_capture(user_path(source))
    else:
        spec = target_for(describe(options)).spec
        capture = capture_cluster(connect(spec.kubeconfig), spec.settings)
    question, terminal = (
        Question(capture, workload, namespace, past, accept_differences, tries),
        Terminal(),
    )
    answer = when(question, inventory.describe(inventory.load_inventory("local")), terminal.event)
    if json:
        print(as_json.document(asdict(answer)), end="")
    else:
        terminal.print(*lines(answer))
