"""The pods in a cluster that ask for a fraction, and the workloads that they belong to."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from gpulab.documents import Obj, dig
from gpulab.fractions.listing import may_ask
from gpulab.fractions.migrate.kinds import LAYOUTS, Keys, ManifestObject, YamlPath
from gpulab.fractions.migrate.rules import FRACTION, MEMORY, NEW_KEY
from gpulab.fractions.migrate.tree import VARIABLE, documents
from gpulab.fractions.requests import NATIVE_KINDS, requests
from gpulab.kube.client import ApiError, Kube, Resource
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import (
    CRON_JOB,
    JOB,
    POD,
    Kind,
    Ref,
    annotations_of,
    deleting,
    ended,
    is_true,
    namespace,
    owners,
    phase,
    uid,
)
from gpulab.kube.owners import owner_chain

#: The conditions and states by which the kinds in `LAYOUTS` say that they have ended.
_ENDINGS = ("Complete", "Completed", "Succeeded", "Failed", "Aborted", "Terminated")


def live_pods(kube: Kube) -> list[Obj]:
    """Every pod that runs or waits."""
    return [pod for pod in kube.items(POD) if not ended(pod)]


def has_fraction(pod: Obj) -> bool:
    return any(key in (FRACTION, MEMORY) or NEW_KEY.fullmatch(key) for key in annotations_of(pod))


def limits(annotations: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in annotations.items() if NEW_KEY.fullmatch(k) and k.endswith(".limit")}


def containers(pod: Obj) -> list[Obj]:
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def sets_variable(pod: Obj) -> bool:
    return any(env["name"] == VARIABLE for c in containers(pod) for env in c.get("env", []))


@dataclass
class FractionWorkload:
    root: Obj
    #: Those that ask for a fraction, and run or wait.
    pods: list[Obj] = field(default_factory=list)
    #: The root's own controller has been deleted, so garbage collection is about to take it.
    abandoned: bool = False

    @property
    def ref(self) -> Ref:
        return Ref.of(self.root)

    @property
    def running(self) -> int:
        return sum(phase(pod) == "Running" and not deleting(pod) for pod in self.pods)

    @property
    def is_going(self) -> bool:
        return self.abandoned or deleting(self.root)

    @property
    def is_native(self) -> bool:
        """It is one of Run:ai's own, which only Run:ai can suspend and copy."""
        return self.root["kind"] in NATIVE_KINDS


def with_pods(kube: Kube) -> dict[str, FractionWorkload]:
    """Those that have a fraction running or waiting, by UID.

    A CronJob's Job is a workload of its own, since a new CronJob would not make it again.
    """
    get = cache(kube.get)

    def live_controller(obj: Obj) -> Obj | None:
        if (reference := _controller(obj)) is None:
            return None
        live = get(Ref(Kind.of(reference), reference["name"], namespace(obj)))
        return live if live and uid(live) == reference["uid"] else None

    found: dict[str, FractionWorkload] = {}
    for pod in filter(has_fraction, live_pods(kube)):
        *below, root = owner_chain(pod, live_controller)
        abandoned = _controller(root) is not None and live_controller(root) is None
        if Kind.of(root) == CRON_JOB and not abandoned:
            root = below[-1]
        found.setdefault(uid(root), FractionWorkload(root, abandoned=abandoned)).pods.append(pod)
    return found


def all_workloads(kube: Kube) -> list[FractionWorkload]:
    """Those with pods, and those that may make one, such as a CronJob. Oldest first."""
    found = with_pods(kube)
    objects = [obj for kind in _kinds_with_templates(kube) for obj in kube.items(kind)]
    cron_jobs = {
        Ref.of(obj) for obj in objects if Kind.of(obj) == CRON_JOB and not _controller(obj)
    }
    for obj in objects:
        is_root = not _controller(obj) or cron_job_of(obj) in cron_jobs
        if is_root and not has_ended(obj) and fraction_templates(obj):
            found.setdefault(uid(obj), FractionWorkload(obj))
    return sorted(found.values(), key=lambda w: w.root["metadata"]["creationTimestamp"])


def cron_job_of(obj: Obj) -> Ref | None:
    """The CronJob that made a Job, if one did."""
    owner = _controller(obj)
    if owner and (Kind.of(obj), Kind.of(owner)) == (JOB, CRON_JOB):
        return Ref(CRON_JOB, owner["name"], namespace(obj))
    return None


def has_ended(obj: Obj) -> bool:
    paths = (("phase",), ("jobDeploymentStatus",), ("state", "phase"))
    states = [dig(obj, "status", *path) for path in paths]
    return any(ending in states or is_true(obj, ending) for ending in _ENDINGS)


def fraction_templates(obj: Obj) -> list[Obj]:
    """Each of an object's pod templates that asks for a fraction, as `metadata` and `spec`."""
    if not may_ask(text := json.dumps(obj)):
        return []
    owner = ManifestObject(obj["kind"], YamlPath(next(documents(text)).root))
    return [
        {
            "metadata": _at(obj, template.annotations.keys[:-1]),
            "spec": {"containers": [_at(obj, c.path.keys) for c in template.containers]}
            | dig(_at(obj, template.path.keys), *filter(None, template.layout.spec.split("."))),
        }
        for request in requests(owner)
        if (template := request.template) and template.annotations and template.containers
    ]


def _at(obj: Any, keys: Keys) -> Any:
    for key in keys:
        obj = obj[key]
    return obj


def _controller(obj: Obj) -> Obj | None:
    found = (o for o in owners(obj) if o.get("controller") or o["kind"] in NATIVE_KINDS)
    return next(found, None)


def _kinds_with_templates(kube: Kube) -> Iterator[Kind]:
    without_pods = {("", POD.name), ("", "PodTemplate"), ("", "Service")}
    kinds, _ = served_kinds(kube)  # an aggregated API that is down serves no workloads
    for kind in kinds:
        if kind.name in LAYOUTS and (kind.group, kind.name) not in without_pods:
            yield kind


def served_kinds(kube: Kube) -> tuple[dict[Kind, Resource], list[str]]:
    """Each kind in the first version that has it, and the API versions that do not answer."""

    def discover(version: str) -> dict[Kind, Resource] | None:
        try:
            return kube.discover(version)
        except ApiError:
            return None

    groups = kube.call("GET", "/apis")["groups"]
    versions = ["v1", *(each["groupVersion"] for group in groups for each in group["versions"])]
    answers = dict(zip(versions, concurrently(discover, versions), strict=True))
    first: dict[tuple[str, str], tuple[Kind, Resource]] = {}
    for served in filter(None, answers.values()):
        for kind, resource in served.items():
            first.setdefault((kind.group, kind.name), (kind, resource))
    return dict(first.values()), [version for version in versions if answers[version] is None]
