"""Whether migrated pods carry their limits. One that has lost its limit runs without a sign."""

from collections.abc import Iterator
from pathlib import Path

from gpulab.documents import Obj, read_document
from gpulab.fractions.migrate.rules import CONTAINER_KEY
from gpulab.fractions.migrate.variables import VARIABLE
from gpulab.fractions.pods import containers, limits, sets_variable
from gpulab.fractions.saved.manifests import form_file
from gpulab.fractions.saved.record import Record
from gpulab.fractions.workloads import FractionWorkload, cron_job_of, fraction_templates, with_pods
from gpulab.kube.client import Kube
from gpulab.kube.objects import Ref, annotations_of, name
from gpulab.provision.checks import Check

_WHERE = "Limits"
#: The limits of each of a workload's pod templates.
_Limits = list[dict[str, str]]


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
