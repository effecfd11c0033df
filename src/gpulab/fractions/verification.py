"""Whether fractions work after the upgrade. What a cluster cannot show is not checked."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gpulab.documents import Obj, read_document
from gpulab.fractions import readiness
from gpulab.fractions.manifests import form_file
from gpulab.fractions.migrate.rules import CONTAINER_KEY
from gpulab.fractions.migrate.tree import VARIABLE
from gpulab.fractions.probes import Probing, probe_checks
from gpulab.fractions.readiness import find_platform, own_verdict, version_check
from gpulab.fractions.record import Record
from gpulab.fractions.workloads import (
    FractionWorkload,
    containers,
    cron_job_of,
    fraction_templates,
    limits,
    sets_variable,
    with_pods,
)
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import Ref, annotations_of, name
from gpulab.provision.checks import Check
from gpulab.spec.lab import Approve, LabSpec
from gpulab.support.errors import ExpectationFailed, LabError
from gpulab.targets import target_for

_WHERE = "Limits"
#: The limits of each of a workload's pod templates.
_Limits = list[dict[str, str]]

_NO_PROBE = Check(
    "probes",
    "none ran on a real GPU, so nothing shows that fractions work",
    "free one GPU on a node that is not cordoned, and run this again",
    "Nodes",
    checked=False,
)


def limit_checks(kube: Kube, upgrade: Path | None) -> list[Check]:
    saved = dict(_saved_limits(upgrade)) if upgrade else {}
    live = {workload.ref: workload for workload in with_pods(kube).values()}
    rows, with_a_pod = [], set(live)
    for ref, workload in live.items():
        made_by = cron_job_of(workload.root) or ref
        with_a_pod.add(made_by)
        if row := _check(workload, saved.get(ref) or saved.get(made_by, [])):
            rows.append(row)
    rows += [
        _unchecked(str(ref), "it has no pod now")
        for ref, wanted in saved.items()
        if ref not in with_a_pod and any(wanted)
    ]
    return rows or [_unchecked("pods", "none that runs or waits has a limit")]


def _unchecked(subject: str, why: str) -> Check:
    return Check(subject, why, "verify again once it has a pod", _WHERE, checked=False)


def _saved_limits(upgrade: Path) -> Iterator[tuple[Ref, _Limits]]:
    for entry in record.workloads if (record := Record.read(upgrade)) else ():
        if entry.folder:
            manifest = read_document(upgrade / entry.folder / (entry.form or form_file("guide")))
            templates = fraction_templates(manifest.body)
            yield entry.ref, [limits(annotations_of(template)) for template in templates]


def _check(workload: FractionWorkload, wanted: _Limits) -> Check | None:
    subject = str(workload.ref)
    for pod in workload.pods:
        if problem := _problem(pod, wanted):
            fix = "run `gpulab fractions migrate` on its manifest, and submit it again"
            return Check(subject, f"{name(pod)} {problem}", fix, _WHERE)
    carried = {f"{k}: {v}" for pod in workload.pods for k, v in limits(annotations_of(pod)).items()}
    return Check(subject, ", ".join(sorted(carried)), None, _WHERE) if carried else None


def _problem(pod: Obj, wanted: _Limits) -> str | None:
    carried = limits(annotations_of(pod))
    if sets_variable(pod) and not carried:
        return f"has no limit: it still sets {VARIABLE}, which is ignored"
    if wanted and not any(one.items() <= carried.items() for one in wanted):
        lacking = ", ".join(f"{key}: {value}" for one in wanted for key, value in one.items())
        return f"lacks the limit that it was migrated to, {lacking}"
    names = {container["name"] for container in containers(pod)}
    for key in carried:
        if (named := CONTAINER_KEY.fullmatch(key)) and named[1] not in names:
            return f"has no container {named[1]}, which {key} names"
    return None


def run_probes(
    spec: LabSpec, probing: Probing, approve: Approve, earlier: Sequence[Check] = ()
) -> list[Check]:
    """Probe each GPU node, but for those that have passed in the `earlier` rows.

    A node that failed earlier, and can take no pod now, keeps its failure.
    """
    target = target_for(spec)
    kube = connect(target.spec.kubeconfig)
    nodes = {f"Node {name(node)}": node for node in readiness.gpu_nodes(kube)}
    probed = {row.where for row in earlier if row.checked}
    passed = probed - {row.where for row in earlier if row.failed}
    untried = [node for where, node in nodes.items() if where not in passed]
    rows = probe_checks(target, find_platform(kube, target), untried, probing, approve)
    kept = probed.intersection(nodes) - {row.where for row in rows if row.checked}
    return [
        *(row for row in earlier if row.where in kept),
        *(row for row in rows if row.where not in kept),
    ]


def verify(
    spec: LabSpec, probes: Sequence[Check], wanted: str | None = None, upgrade: Path | None = None
) -> list[Check]:
    """The rows of `run_probes` among the checks that only read.

    `wanted` is the platform's version to reach, and `upgrade` the folder of an upgrade.
    """
    target = target_for(spec)
    kube = connect(target.spec.kubeconfig)
    nodes = readiness.gpu_nodes(kube)
    by_node: dict[str | None, list[Check]] = {}
    for row in [*(row for node in nodes for row in readiness.node_checks(kube, node)), *probes]:
        by_node.setdefault(row.where, []).append(row)
    real = {f"Node {name(node)}" for node in nodes if not readiness.is_fake(node)}
    unproven = real and not any(row.checked and row.where in real for row in probes)
    return [
        *([row for rows in by_node.values() for row in rows] or [readiness.NO_NODES]),
        *([_NO_PROBE] if unproven else []),
        *readiness.operator_checks(kube, target, nodes),
        version_check(find_platform(kube, target), wanted),
        *own_verdict(kube),
        *limit_checks(kube, upgrade),
    ]


def exit_code(checks: Sequence[Check]) -> int:
    """1 if a check failed, and 3 if none did but no real GPU was tried."""
    if any(check.failed for check in checks):
        return ExpectationFailed.exit_code
    return LabError.exit_code if _NO_PROBE in checks else 0
