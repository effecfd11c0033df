"""Kueue as a `Scheduler`, and how to install it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from gpulab.artifacts.go import Module
from gpulab.components import registry
from gpulab.components.base import Chart, Program, dry_run
from gpulab.components.capture import ConfigFile, configuration_file
from gpulab.components.idle import Barrier, WatchedCluster
from gpulab.components.jobs import Submitter
from gpulab.components.kueue import api, capture, history, jobs, quota, rules, status, timers
from gpulab.components.kueue.api import (
    CLUSTER_QUEUE,
    COHORT,
    LOCAL_QUEUE,
    OLDER_API,
    RESOURCE_FLAVOR,
    VENDOR_NAMES,
    WORKLOAD,
)
from gpulab.components.kueue.idle import KueueBarrier
from gpulab.components.operators import APPWRAPPER, JOBSET, KUBERAY, LWS, TRAINER
from gpulab.components.quotas import QuotaField
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj, dig
from gpulab.hardware.shape import GPU
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, OWNED, Kind, Ref, is_true, name
from gpulab.observe.types import Gangs, Stage
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import nest, yaml_or_none
from gpulab.support.versions import at_least

_CONFIG = "managerConfig.controllerManagerConfigYaml"
#: The first version with each of the newer integrations. An unknown one keeps Kueue from starting.
_INTEGRATED_SINCE = {"ray.io/rayservice": "v0.17.0"}
_QUOTAS = ("nominalQuota", "borrowingLimit", "lendingLimit")
_RETIRED_INTEGRATIONS = ("kubeflow.org/mxjob",)
_WAITS_BY_DEFAULT_SINCE, _NO_WAITING = "v0.19.0", "DisableWaitForPodsReady"


class Kueue(Scheduler):
    gates_every_pod = True
    vendor_names = VENDOR_NAMES
    queue_kind = CLUSTER_QUEUE
    status_kind = WORKLOAD
    oldest_version = "v0.15.0"  # the first to serve v1beta2

    kinds = (
        status_kind,
        queue_kind,
        LOCAL_QUEUE,
        COHORT,
        RESOURCE_FLAVOR,
        api.TOPOLOGY,
        api.WORKLOAD_PRIORITY_CLASS,
    )
    records = (status_kind,)
    record_gangs: ClassVar[Mapping[Kind, Gangs]] = {status_kind: status.as_gangs}
    older_versions: ClassVar[Mapping[str, str]] = {api.API: OLDER_API}
    stage = Stage.ADMISSION
    verdict = staticmethod(status.verdict)
    eviction = staticmethod(status.eviction)
    queues = staticmethod(quota.queues)

    can_audit = True
    fair_sharing_values = jobs.FAIR_SHARING_VALUES
    capped_queues = staticmethod(jobs.capped_queues)
    weighted_queues = staticmethod(jobs.weighted_queues)
    audit_job = staticmethod(jobs.audit_job)
    queue_limits = staticmethod(jobs.queue_limits)

    can_capture = True
    cluster_fields = capture.CLUSTER_FIELDS
    workload_fields = capture.WORKLOAD_FIELDS
    required_fields = capture.REQUIRED_FIELDS
    configuration_fields = capture.CONFIGURATION_FIELDS
    captured_keys = capture.KEYS
    reserved_names = ("main", "leader", "worker")  # the pod sets of a Job and a LeaderWorkerSet
    ignored = capture.IGNORED
    fixed_words = capture.FIXED_WORDS
    image_pattern = r"kueue(-rhel\d+)?"
    configured_by = ConfigFile("config", "kueue-manager-config")
    normalize = staticmethod(api.normalize)
    queue_position = staticmethod(capture.queue_position)
    normalized_configuration = staticmethod(capture.normalized_configuration)
    uncaptured_configuration = staticmethod(capture.uncaptured_configuration)
    expand_resource_prefixes = staticmethod(capture.expand_resource_prefixes)
    values_for_copy = staticmethod(capture.values_for_copy)
    values_for_stand_ins = staticmethod(capture.values_for_stand_ins)
    pod_roles = staticmethod(capture.pod_roles)
    adopt_stand_in = staticmethod(capture.adopt_stand_in)
    complete_restored_objects = staticmethod(capture.complete_restored_objects)
    objects_to_create_last = staticmethod(capture.objects_to_create_last)
    why_still_loading = staticmethod(capture.why_still_loading)
    tie_key = staticmethod(capture.tie_key)
    evictors = staticmethod(capture.evictors)
    time_limit = staticmethod(timers.time_limit)
    timers_due = staticmethod(timers.timers_due)
    remove_time_limit = staticmethod(timers.remove_time_limit)

    history_kinds = (RESOURCE_FLAVOR, LOCAL_QUEUE)
    queue_keys = history.QUEUE_KEYS
    recorded_job = staticmethod(history.recorded_job)

    can_check = True
    check = staticmethod(rules.check)
    promises = staticmethod(rules.promises)
    job_manifests = staticmethod(jobs.job_manifests)
    queues_every_job = staticmethod(rules.queues_every_job)

    can_replay = True
    api_groups = (status_kind.group,)
    replay_kinds = (status_kind, queue_kind, LOCAL_QUEUE)
    replay_values = staticmethod(jobs.replay_values)
    timers = ("admission fair sharing's usage history", "waitForPodsReady, which never times out")
    whole_lab_queue = staticmethod(jobs.whole_lab_queue)

    def barrier(self, cluster: WatchedCluster, namespace: str) -> Barrier:
        return KueueBarrier(cluster, namespace)

    def submitter(self, cluster: WatchedCluster, clock: ReplayClock, version: str) -> Submitter:
        configuration = self.lab_configuration(cluster.kube)
        waits = configuration.get("waitForPodsReady")
        if dig(waits, "enable") is False or dig(configuration, "featureGates", _NO_WAITING):
            configuration["waitForPodsReady"] = None
        elif at_least(version, _WAITS_BY_DEFAULT_SINCE):
            configuration["waitForPodsReady"] = waits or {}
        return jobs.KueueSubmitter(cluster, clock, configuration)

    def configuration_from(self, values: Obj) -> Obj:
        file = dig(values, *_CONFIG.split("."), default={})
        return configuration_file(self.name, file)

    def other_queue_names(self, objects: Sequence[Obj]) -> frozenset[str]:
        local = Counter(name(obj) for obj in objects if obj["kind"] == LOCAL_QUEUE.name)
        return frozenset(called for called, namesakes in local.items() if namesakes == 1)

    def lab_values(self, spec: LabSpec) -> Obj:
        """While it is down, its webhooks refuse every pod in the namespaces that it manages.

        So it skips the other controllers and, on someone else's cluster, all that is theirs.
        """
        namespaces = registry.system_namespaces()
        skipped = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": namespaces}
        selector: Obj = {"matchExpressions": [skipped]}
        if spec.target == "existing":
            selector["matchLabels"] = OWNED
        settings = {"managedJobsNamespaceSelector": selector}
        return nest(_CONFIG, settings | self._integrations_for(spec.pin(self.name)))

    def _integrations_for(self, pin: str) -> Obj:
        """The values file's integrations without those that an older pin lacks, if it lacks any."""
        unknown = [each for each, since in _INTEGRATED_SINCE.items() if not at_least(pin, since)]
        if not unknown:
            return {}
        file = yaml_or_none(dig(self.file_values(), *_CONFIG.split("."), default=""))
        listed = dig(file, "integrations", "frameworks", default=[])
        return nest("integrations.frameworks", [each for each in listed if each not in unknown])

    def restart_after_crds(self) -> list[Ref]:
        return [operator.detect_by for operator in (APPWRAPPER, JOBSET, KUBERAY, LWS, TRAINER)]

    def probe(self, kube: Kube) -> str | None:
        # Its pod is Ready before its webhook is: github.com/kubernetes-sigs/kueue/issues/13036
        older = Kind(OLDER_API, CLUSTER_QUEUE.name)
        served = next(filter(kube.serves, (CLUSTER_QUEUE, older)), CLUSTER_QUEUE)
        if not dry_run(kube, served, {})["metadata"].get("finalizers"):
            return "its webhook did not default a queue"
        return None

    def without_retired_settings(self, configuration: Obj) -> tuple[Obj, list[str]]:
        """Kueue exits on a feature gate or an integration that it does not know."""
        kept = {key: value for key, value in configuration.items() if key != "featureGates"}
        dropped = [f"featureGates.{gate}" for gate in configuration.get("featureGates") or ()]
        if named := dig(configuration, "integrations", "frameworks"):
            frameworks = [each for each in named if each not in _RETIRED_INTEGRATIONS]
            kept["integrations"] = configuration["integrations"] | {"frameworks": frameworks}
            dropped += (each for each in named if each in _RETIRED_INTEGRATIONS)
        return kept, dropped

    def inconsistency(self, workload: Obj) -> str | None:
        lacking = is_true(workload, "QuotaReserved") and not dig(workload, "status", "admission")
        return "has reserved quota, and has no status.admission" if lacking else None

    def pod_group_keys(self) -> list[str]:
        return ["kueue.x-k8s.io/pod-group-name"]

    def quota_fields(self, obj: Obj, beside: Sequence[Obj]) -> Iterator[QuotaField]:
        flavors = {name(each): each for each in beside if each["kind"] == RESOURCE_FLAVOR.name}
        cohort = dig(obj, "spec", "cohortName") or dig(obj, "spec", "cohort")
        for group in dig(obj, "spec", "resourceGroups", default=[]):
            for flavor in group.get("flavors") or ():
                nodes = dig(flavors.get(flavor.get("name")), "spec", "nodeLabels", default={})
                for entry in flavor.get("resources") or ():
                    for key in filter(entry.get, _QUOTAS):
                        about = entry.get("name"), key == "nominalQuota", (cohort, key), nodes
                        yield QuotaField(name(obj), entry, key, *about)

    def gpu_quota_fields(self, mapping: Obj, key: str) -> tuple[str, ...]:
        is_gpu_quota = mapping.get("name") == GPU
        return _QUOTAS if is_gpu_quota else ()


KUEUE = Kueue(
    name="kueue",
    namespace="kueue-system",
    module=Module(
        "kueue",
        "sigs.k8s.io/kueue",
        programs={"kueue": "cmd/kueue"},
        minutes=6,
        files={"chart": "charts/kueue"},
        # Upstream's switch for leaving out an alpha feature that links all of kube-scheduler.
        tags="exclude_scheduler_library",
    ),
    chart=Chart(
        "oci://registry.k8s.io/kueue/charts/kueue",
        # The visibility server wants /visibility, and an APIService that nothing answers stalls
        # discovery for the whole cluster.
        omit_on_host=("templates/visibility/apiservice*",),
    ),
    programs=(
        Program(
            "kueue",
            "registry.k8s.io/kueue/kueue",
            config_file="/controller_manager_config.yaml",
            config={
                "namespace": "{namespace}",
                "health": {"healthProbeBindAddress": "127.0.0.1:{port[8081]}"},
                "metrics": {"bindAddress": "127.0.0.1:{port[8443]}"},
                "webhook": {
                    "host": "127.0.0.1",
                    "port": "{port[9443]}",
                    "certDir": "{root}/tmp/k8s-webhook-server/serving-certs",
                },
                "leaderElection": {"resourceNamespace": "{namespace}"},
            },
            feature_gates={"VisibilityOnDemand": False},
        ),
    ),
    version_keys=("controllerManager.manager.image.tag",),
    deployments=("kueue-controller-manager",),
    detect_by=Ref(CRD, "localqueues.kueue.x-k8s.io"),
)
