"""What garbage collection would take along with a workload, and which of that must not go."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from gpulab.documents import Obj, dig
from gpulab.fractions.manifests import manifest_of
from gpulab.fractions.migrate.kinds import LAYOUTS
from gpulab.fractions.workloads import containers, fraction_templates, has_fraction, served_kinds
from gpulab.hardware import gpus
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import (
    CONFIG_MAP,
    CRON_JOB,
    POD,
    SECRET,
    Kind,
    Ref,
    ended,
    name,
    namespace,
    owners,
    uid,
)
from gpulab.kube.owners import dependents
from gpulab.support.text import some

_VOLUMES = ("PersistentVolumeClaim", "VolumeSnapshot")
#: The controllers of these API groups make no ConfigMap or Secret, so none comes back.
_BUILT_IN_GROUPS = ("", "apps", "batch")


@dataclass
class Dependents:
    #: By the UID of a root, all that would go with it. Only pods have more than their metadata.
    of: dict[str, list[Obj]] = field(default_factory=lambda: defaultdict(list))
    #: Why a kind that the cluster serves could not be listed.
    unlisted: list[str] = field(default_factory=list)
    #: The API versions whose servers do not answer. Their kinds are not even known.
    unserved: list[str] = field(default_factory=list)


def find_dependents(kube: Kube, roots: Sequence[Obj]) -> Dependents:
    """The objects, of any kind, that deleting all of `roots` would leave without an owner.

    A CronJob is deleted without its Jobs, so it has none.
    """
    found = Dependents()
    going = [uid(root) for root in roots if Kind.of(root) != CRON_JOB]
    if not going:
        return found
    get = cache(kube.get)

    def owner_stays(reference: Obj, obj: Obj) -> bool:
        live = get(Ref(Kind.of(reference), reference["name"], namespace(obj)))
        return live is not None and uid(live) == reference["uid"]

    objects = list(_owned_objects(kube, set(map(namespace, roots)), found))
    root_of = dependents(going, objects, owner_stays)
    for obj in objects:
        if root_of.get(uid(obj), uid(obj)) != uid(obj):
            found.of[root_of[uid(obj)]].append(obj)
    return found


def _owned_objects(kube: Kube, namespaces: set[str | None], found: Dependents) -> Iterator[Obj]:
    """An object in a namespace can own only objects of that namespace."""

    def listed(kind: Kind) -> list[Obj]:
        try:
            objects = kube.items(kind, metadata_only=kind != POD)
        except ApiError as error:
            found.unlisted.append(f"{kind} ({error})")
            return []
        return [obj for obj in objects if owners(obj) and namespace(obj) in namespaces]

    served, found.unserved = served_kinds(kube)
    collectable = [
        kind
        for kind, resource in served.items()
        if resource.namespaced and {"list", "delete"} <= set(resource.verbs)
        if kind.name != "Event"
    ]
    for objects in concurrently(listed, collectable):
        yield from objects


def describe(objects: Iterable[Obj]) -> list[str]:
    """A line for each kind. Every object is named, but for long lists of pods."""
    names = defaultdict(list)
    for obj in objects:
        names[str(Kind.of(obj))].append(name(obj))
    return [
        f"  and with it, {kind}: {(some if kind == str(POD) else ', '.join)(sorted(names[kind]))}"
        for kind in sorted(names)
    ]


def losses(root: Obj, owned: Sequence[Obj]) -> Iterator[str]:
    """What deleting a workload would lose, though it is submitted again. Each takes a person."""
    ref, by_hand = Ref.of(root), "stop its fractions yourself, and start them again afterwards"
    if ref.namespace is None:
        yield f"{ref} belongs to the whole cluster; {by_hand}"
    elif ref.kind.name not in LAYOUTS:
        yield f"gpulab does not know what deleting a {ref.kind} does; for {ref}, {by_hand}"
    inputs = _inputs(root) if ref.kind.group in _BUILT_IN_GROUPS else set()
    for dependent in map(Ref.of, owned):
        if dependent.kind.name in _VOLUMES or dependent in inputs:
            yield (
                f"{ref} owns {dependent}, which would go with it; "
                f"remove that ownership, or {by_hand}"
            )
    pods = (obj for obj in owned if Kind.of(obj) == POD)
    if others := sorted(name(pod) for pod in pods if _is_other_gpu_work(pod)):
        yield f"{ref} also has GPU work that is no fraction, in {some(others)}; {by_hand}"


def _is_other_gpu_work(pod: Obj) -> bool:
    uses_gpus = gpus.requested(pod) or gpus.slices_requested(pod)
    has_devices = pod["spec"].get("resourceClaims")
    return bool(uses_gpus or has_devices) and not has_fraction(pod) and not ended(pod)


def _inputs(root: Obj) -> set[Ref]:
    """The ConfigMaps and Secrets that a workload's pods cannot start without."""
    found = set()
    for template in fraction_templates(manifest_of(root)):
        volumes = template["spec"].get("volumes", [])
        sources = [*volumes, *({"secret": s} for s in template["spec"].get("imagePullSecrets", []))]
        sources += (s for v in volumes for s in dig(v, "projected", "sources", default=[]))
        for container in containers(template):
            sources += container.get("envFrom", [])
            sources += (variable.get("valueFrom", {}) for variable in container.get("env", []))
        for key, value in (item for source in sources for item in source.items()):
            if key.startswith(("configMap", "secret")):
                kind = SECRET if key.startswith("secret") else CONFIG_MAP
                found.add(Ref(kind, value.get("name") or value.get("secretName"), namespace(root)))
    return found
