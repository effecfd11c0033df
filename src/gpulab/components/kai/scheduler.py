"""KAI as a `Scheduler`, and how to install it. Its chart holds only its operator."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

import yaml

from gpulab.artifacts.go import Module
from gpulab.components import prometheus
from gpulab.components.base import Chart, Component, HelmRelease, Program, dry_run
from gpulab.components.idle import Barrier, WatchedCluster
from gpulab.components.jobs import Submitter
from gpulab.components.kai import capture, jobs, rules, sharing, status
from gpulab.components.kai.api import (
    CONFIG,
    DEFAULTS,
    POD_GROUP,
    QUEUE,
    SHARD,
    TOPOLOGY,
    VENDOR_NAMES,
)
from gpulab.components.quotas import QuotaField
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj, dig
from gpulab.hardware.labels import GPU
from gpulab.hardware.shape import LEVELS
from gpulab.kube.client import Kube
from gpulab.kube.objects import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    SERVICE_ACCOUNT,
    Kind,
    Ref,
    annotations_of,
    condition,
    name,
    new,
    owners,
)
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gangs
from gpulab.spec.hosts import separate_paths
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import merge
from gpulab.support import timeouts
from gpulab.support.versions import at_least
from gpulab.support.waiting import wait_for

_NAMESPACE = "kai-scheduler"
_REGISTRY = "ghcr.io/kai-scheduler/kai-scheduler"
_FRACTIONING_CONFIG = "GpuFractioningConfig"
_DEFAULT_SHARD = Ref(SHARD, "default")
_RESERVATION_ACCOUNT = Ref(SERVICE_ACCOUNT, "kai-resource-reservation", "kai-resource-reservation")

#: Each program, and its Deployment. The operator writes all but the first.
_PROGRAMS = {
    "operator": "kai-operator",
    "scheduler": "kai-scheduler-default",
    "binder": "binder",
    "podgrouper": "pod-grouper",
    "podgroupcontroller": "podgroup-controller",
    "queuecontroller": "queue-controller",
    "admission": "admission",
}
_REACHES = {"scheduler": (prometheus.ADDRESS,)}


class Kai(Scheduler):
    settings: ClassVar[Mapping[str, Any]] = {"kai": dict[Literal[*DEFAULTS], str]}  # type: ignore[valid-type]
    vendor_names = VENDOR_NAMES
    queue_kind = QUEUE
    status_kind = POD_GROUP.kind
    oldest_version = "v0.10.0"  # the first with an operator

    kinds = (status_kind, queue_kind, CONFIG, TOPOLOGY)
    record_gangs: ClassVar[Mapping[Kind, Gangs]] = {status_kind: status.as_gangs}
    verdict = staticmethod(status.verdict)
    eviction = staticmethod(status.eviction)
    queues = staticmethod(status.queues)
    shared_gpus = staticmethod(sharing.shared_gpus)

    can_audit = True
    operator_deployment = _PROGRAMS["operator"]
    capped_queues = staticmethod(jobs.capped_queues)
    weighted_queues = staticmethod(jobs.weighted_queues)
    audit_job = staticmethod(jobs.audit_job)
    audit_job_without_backoff = staticmethod(jobs.audit_job_without_backoff)
    queue_limits = staticmethod(jobs.queue_limits)

    can_capture = True
    cluster_fields = capture.CLUSTER_FIELDS
    workload_fields = capture.WORKLOAD_FIELDS
    required_fields = capture.REQUIRED_FIELDS
    configuration_fields = capture.CONFIGURATION_FIELDS
    captured_keys = capture.KEYS
    reserved_names = capture.RESERVED_NAMES
    ignored = capture.IGNORED
    fixed_words = capture.FIXED_WORDS
    plugins = capture.PLUGINS
    object_with_known_plugins = staticmethod(capture.object_with_known_plugins)
    image_pattern = r"(kai|runai)([\w-]*/|-)scheduler"
    configured_by = CONFIG
    lab_scheduler_name = DEFAULTS["scheduler_name"]
    queue_position = staticmethod(capture.queue_position)
    labels_read = staticmethod(capture.labels_read)
    normalized_configuration = staticmethod(capture.normalized_configuration)
    uncaptured_configuration = staticmethod(capture.uncaptured_configuration)
    observer_settings = staticmethod(capture.observer_settings)
    values_for_copy = staticmethod(capture.values_for_copy)
    adopt_stand_in = staticmethod(capture.adopt_stand_in)
    tie_key = staticmethod(capture.tie_key)
    evictors = staticmethod(capture.evictors)

    queue_keys = (DEFAULTS["queue_label"],)
    gpu_portion = staticmethod(sharing.portion_asked)

    can_check = True
    check = staticmethod(rules.check)
    promises = staticmethod(rules.promises)
    job_manifests = staticmethod(jobs.job_manifests)
    queues_every_job = staticmethod(rules.queues_every_job)

    can_replay = True
    api_groups = (queue_kind.group, CONFIG.group)
    replay_values = staticmethod(jobs.replay_values)
    unused_in_replay = ("kai-operator", "pod-grouper", "podgroup-controller", "queue-controller")
    timers = ("minimum run times",)
    wall_clock_timers = ("usage history", "time budgets of the search for victims")
    whole_lab_queue = staticmethod(jobs.whole_lab_queue)

    def barrier(self, cluster: WatchedCluster, namespace: str) -> Barrier:
        return jobs.KaiBarrier(cluster, namespace)

    def submitter(self, cluster: WatchedCluster, clock: ReplayClock, version: str) -> Submitter:
        return jobs.KaiSubmitter(cluster, clock)

    def values_for_objects(self, cluster: Snapshot) -> Obj:
        spec = dig(cluster.get(SHARD, _DEFAULT_SHARD.name), "spec")
        return {"shardSpec": spec} if spec else {}

    def parent_queue(self, queue: Obj) -> str | None:
        parent: str | None = dig(queue, "spec", "parentQueue")
        return parent

    def before_install(self, kube: Kube) -> list[Ref]:
        """Hand Helm the account that KAI's operator made, or a chart before v0.16 is refused."""
        account = kube.get(_RESERVATION_ACCOUNT)
        if account and any(owner["kind"] == CONFIG.name for owner in owners(account)):
            kube.patch(_RESERVATION_ACCOUNT, {"metadata": self._helm_metadata()})
        return []

    def _helm_metadata(self) -> Obj:
        """The metadata with which Helm takes an existing object into this release."""
        release = {"name": self.name, "namespace": self.namespace}
        return {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {f"meta.helm.sh/release-{key}": release[key] for key in release},
        }

    def lab_values(self, spec: LabSpec) -> Obj:
        if (paths := separate_paths(spec)) is None or not at_least(spec.pin(self.name), "0.18"):
            return {}
        sockets = {"criSocketPath": paths.socket, "nriSocketPath": paths.nri_socket}
        return {"fractioningSpec": {"fractioningAgent": sockets}}

    def after_install(self, kube: Kube, values: Obj, release: HelmRelease) -> list[Ref]:
        """Apply the objects that hooks would, and the specs that the chart has no values for."""
        if hook := release.hooks.get((CONFIG_MAP.name, "kai-config-manifest")):
            configs = [yaml.safe_load(text) for text in yaml.safe_load(hook)["data"].values()]
        else:  # before v0.16, the Config is itself a hook, and has a namespace that it cannot use
            configs = list(yaml.safe_load_all(release.hooks.get((CONFIG.name, "kai-config"), "")))
            for config in configs:
                config["metadata"] = {"name": name(config)}
        made = [Ref.of(kube.apply(config)) for config in configs]
        if _DEFAULT_SHARD in (*release.objects, *made):
            # Even with no fields, which removes those that an earlier apply set.
            kube.apply(new(_DEFAULT_SHARD, spec=values.get("shardSpec") or {}))
        return made + self._start_node_agents(kube, values.get("fractioningSpec") or {}, release)

    def _start_node_agents(self, kube: Kube, spec: Obj, release: HelmRelease) -> list[Ref]:
        """Apply the object that starts the agents which enforce fractions, if the chart has one.

        Up to gpu-fractioning 0.1.8 it is a hook. It is marked for Helm, since later it is not.
        """
        for ref in release.objects:
            if ref.kind.name == _FRACTIONING_CONFIG:
                kube.apply(new(ref, spec=spec))
        if not (hook := release.hooks.get((_FRACTIONING_CONFIG, "default"))):
            return []
        config = merge(yaml.safe_load(hook), {"spec": spec})
        config["metadata"] = {"name": name(config), **self._helm_metadata()}
        kind = Kind.of(config)  # its CRD is a moment old
        wait_for(str(kind), lambda: None if kube.serves(kind) else "not served", timeouts.REQUEST)
        return [Ref.of(kube.apply(config))]

    def probe(self, kube: Kube) -> str | None:
        for obj in (obj for kind in (CONFIG, SHARD) for obj in kube.items(kind)):
            working = condition(obj, "Reconciling")
            seen = working.get("observedGeneration") == obj["metadata"]["generation"]
            if not seen or working["status"] == "True":
                return f"its operator has not yet applied {obj['kind']} {name(obj)}"
        if stale := _stale_scheduler(kube):
            return f"its operator has not yet restarted {stale} with its configuration"
        # Three controllers, each with a webhook of its own.
        dry_run(kube, QUEUE, {"resources": {}})
        dry_run(kube, POD_GROUP.kind, {"minMember": 1}, _NAMESPACE)
        dry_run(kube, TOPOLOGY, {"levels": [{"nodeLabel": LEVELS["node"]}]})
        return None

    def shares_gpus(self, values: Obj) -> bool:
        return bool(dig(values, "global", "gpuSharing"))

    def as_adopted(self, spec: LabSpec) -> Component:
        if scheduler := spec.settings.get("kai", {}).get("scheduler_name"):
            known: dict[str, Any] = {"deployments": (f"{scheduler}-default",), "adopted": True}
            return _KaiProduct(**vars(self) | known)
        return super().as_adopted(spec)

    def quota_fields(self, obj: Obj, beside: Sequence[Obj]) -> Iterator[QuotaField]:
        for resource in ("gpu", "cpu", "memory") if self.is_queue(obj) else ():
            amounts = dig(obj, "spec", "resources", resource, default={})
            for key in filter(amounts.get, ("quota", "limit")):
                about = GPU if resource == "gpu" else resource, True, (self.parent_queue(obj), key)
                yield QuotaField(name(obj), amounts, key, *about)

    def gpu_quota_fields(self, mapping: Obj, key: str) -> tuple[str, ...]:
        return ("quota", "limit") if key == "gpu" else ()


def _stale_scheduler(kube: Kube) -> str | None:
    """The operator restarts a scheduler whenever its ConfigMap has a new resource version.

    It has one after the first install, and in a lab made from a saved state, while the shard's
    status says that all is done.
    """
    for deployment in kube.items(DEPLOYMENT, _NAMESPACE):
        started_with = annotations_of(deployment["spec"]["template"]).get("configMapVersion")
        if started_with is not None:
            config = kube.get(Ref(CONFIG_MAP, name(deployment), _NAMESPACE))
            if started_with != dig(config, "metadata", "resourceVersion"):
                return name(deployment)
    return None


class _KaiProduct(Kai):
    """A product built on KAI, such as Run:ai. Only its scheduler's Deployment is known."""

    def probe(self, kube: Kube) -> None:
        return None


KAI = Kai(
    name="kai",
    namespace=_NAMESPACE,
    module=Module(
        "kai",
        "github.com/kai-scheduler/KAI-scheduler",
        programs={program: f"cmd/{program}" for program in _PROGRAMS},
        minutes=6,
        files={"chart": "deployments/kai-scheduler"},
    ),
    chart=Chart(f"oci://{_REGISTRY}/kai-scheduler", version_prefix="v"),
    # Three of them serve on port 9443 of every interface, and cannot be told otherwise.
    programs=tuple(
        Program(
            program, f"{_REGISTRY}/{program}", sandboxed=True, reaches=_REACHES.get(program, ())
        )
        for program in _PROGRAMS
    ),
    version_keys=("global.tag",),
    deployments=tuple(_PROGRAMS.values()),
    detect_by=Ref(CRD, "queues.scheduling.run.ai"),
    workload_kinds=(POD_GROUP,),
)
