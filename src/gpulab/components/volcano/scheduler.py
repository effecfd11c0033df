"""Volcano as a `Scheduler`, and how to install it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from gpulab.artifacts.go import Module
from gpulab.components.base import Chart, Program, dry_run
from gpulab.components.capture import ConfigFile, configuration_file
from gpulab.components.idle import Barrier, WatchedCluster
from gpulab.components.jobs import Submitter
from gpulab.components.quotas import QuotaField
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.scheduler import Scheduler
from gpulab.components.volcano import capture, jobs, rules, status
from gpulab.components.volcano.api import HYPER_NODE, POD_GROUP, QUEUE, VENDOR_NAMES, VOLCANO_JOB
from gpulab.documents import Obj, dig
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import CRD, SECRET, Kind, Ref, name, new
from gpulab.observe.types import Gangs

_NAMESPACE = "volcano-system"
_CERTIFICATE = Ref(SECRET, "volcano-admission-secret", _NAMESPACE)
_DEFAULT_QUEUE = Ref(QUEUE, "default")
#: The part of the chart's own configuration file that bears on queues.
_CHART_CONFIGURATION = {
    "actions": "enqueue, allocate, backfill",
    "tiers": [{"plugins": [{"name": "proportion"}]}],
}
_ON_HOST = {"--kubeconfig": "{root}/kubeconfig", "--healthz-address": "127.0.0.1:{port[11251]}"}
_OWN_FLAGS = {
    "scheduler": {"--listen-address": "127.0.0.1:{port[8080]}"},
    "controller-manager": {"--listen-address": "127.0.0.1:{port[8081]}"},
    "webhook-manager": {"--listen-address": "127.0.0.1", "--port": "{port[8443]}"},
}


def _certificate() -> Obj:
    """What the chart's hook Job would make, with a shell, openssl and kubectl."""
    from gpulab.kube.certificates import Authority

    authority, service = Authority(), f"volcano-admission-service.{_NAMESPACE}.svc"
    certificate, key = authority.issue("volcano-admission", service)
    files = {"ca.crt": authority.certificate, "tls.crt": certificate, "tls.key": key}
    return new(_CERTIFICATE, stringData=files)


class Volcano(Scheduler):
    vendor_names = VENDOR_NAMES
    queue_kind = QUEUE
    status_kind = POD_GROUP.kind
    oldest_version = "v1.11.0"  # the first with a root queue

    kinds = (status_kind, queue_kind, HYPER_NODE, PRIORITY_CLASS)
    record_gangs: ClassVar[Mapping[Kind, Gangs]] = {status_kind: POD_GROUP.gangs}
    verdict = staticmethod(status.verdict)
    eviction = staticmethod(status.eviction)
    queues = staticmethod(status.queues)

    can_audit = True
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
    flag_fields = capture.FLAG_FIELDS
    reserved_names = ("volcano", "root")
    unapplied_flags = capture.UNAPPLIED_FLAGS
    ignored = capture.IGNORED
    fixed_words = capture.FIXED_WORDS
    plugins = capture.PLUGINS
    with_known_plugins = staticmethod(capture.with_known_plugins)
    image_pattern = r"vc-scheduler"
    configured_by = ConfigFile("scheduler-conf", "volcano-scheduler-configmap")
    queue_position = staticmethod(capture.queue_position)
    unknown_plugins = staticmethod(capture.unknown_plugins)
    uncaptured_configuration = staticmethod(capture.uncaptured_configuration)
    expand_name_patterns = staticmethod(capture.expand_name_patterns)
    values_for_copy = staticmethod(capture.values_for_copy)
    pod_roles = staticmethod(capture.pod_roles)
    adopt_stand_in = staticmethod(capture.adopt_stand_in)
    complete_restored_objects = staticmethod(capture.complete_restored_objects)
    evicts_in_any_order = True
    kinds_held_by_requests = (VOLCANO_JOB,)
    tie_key = staticmethod(capture.tie_key)

    queue_keys = ("volcano.sh/queue-name", "scheduling.volcano.sh/queue-name")

    can_check = True
    node_labels = ("volcano.sh/nodegroup-name",)
    check = staticmethod(rules.check)
    promises = staticmethod(rules.promises)
    job_manifests = staticmethod(jobs.job_manifests)

    can_replay = True
    api_groups = ("volcano.sh",)
    replay_values = staticmethod(jobs.replay_values)
    explains_in_events = True
    timers = ("the plugin sla",)
    wall_clock_timers = ("the plugin tdm's times of day",)
    whole_lab_queue = staticmethod(jobs.whole_lab_queue)

    def barrier(self, cluster: WatchedCluster, namespace: str) -> Barrier:
        return jobs.VolcanoBarrier(cluster, namespace)

    def submitter(self, cluster: WatchedCluster, clock: ReplayClock, version: str) -> Submitter:
        return jobs.VolcanoSubmitter(cluster, clock, self.lab_configuration(cluster.kube))

    def configuration_from(self, values: Obj) -> Obj:
        file = dig(values, "custom", "scheduler_config_override")
        return configuration_file(self.name, file) if file else _CHART_CONFIGURATION

    def quota_fields(self, obj: Obj, beside: Sequence[Obj]) -> Iterator[QuotaField]:
        paths = (("deserved",), ("capability",), ("guarantee", "resource"))
        for path in paths if self.is_queue(obj) else ():
            for resource in (amounts := dig(obj, "spec", *path, default={})):
                about = resource, path[0] != "guarantee", (self.parent_queue(obj), path[0])
                yield QuotaField(name(obj), amounts, resource, *about)

    def parent_queue(self, queue: Obj) -> str | None:
        parent: str | None = dig(queue, "spec", "parent")
        return parent

    def before_install(self, kube: Kube) -> list[Ref]:
        if kube.get(_CERTIFICATE) is None:
            kube.create(_certificate())
        return [_CERTIFICATE]

    def self_created(self) -> list[Ref]:
        return [_DEFAULT_QUEUE, Ref(QUEUE, "root"), _CERTIFICATE]

    def probe(self, kube: Kube) -> str | None:
        dry_run(kube, QUEUE, {})
        # The scheduler makes this queue as it starts, and the controller manager opens it.
        state = dig(kube.get(_DEFAULT_QUEUE), "status", "state")
        return None if state else "its default queue is not there yet"

    def object_not_ready(self, kube: Kube, ref: Ref) -> str | None:
        """The webhook refuses a job until it has itself seen the job's queue opened."""
        if ref.kind != QUEUE:
            return None
        state = dig(kube.get(ref), "status", "state")
        try:
            if state == "Open":
                dry_run(kube, POD_GROUP.kind, {"queue": ref.name}, _NAMESPACE)
        except ApiError as error:
            return str(error)
        return None if state else "it has no state yet"


VOLCANO = Volcano(
    name="volcano",
    namespace=_NAMESPACE,
    module=Module(
        "volcano",
        "volcano.sh/volcano",
        programs={f"vc-{program}": f"cmd/{program}" for program in _OWN_FLAGS},
        minutes=5,
        files={"chart": "installer/helm/chart/volcano"},
        siblings={"volcano.sh/apis": "v1.15.2"},
    ),
    chart=Chart("volcano", "https://volcano-sh.github.io/helm-charts"),
    programs=tuple(
        Program(
            f"vc-{program}",
            f"docker.io/volcanosh/vc-{program}",
            flags=_ON_HOST | flags,
            env={"DEBUG_SOCKET_DIR": "."},  # a longer path may not fit a Unix socket
        )
        for program, flags in _OWN_FLAGS.items()
    ),
    version_keys=("basic.image_tag_version",),
    deployments=("volcano-scheduler", "volcano-controllers", "volcano-admission"),
    detect_by=Ref(CRD, "queues.scheduling.volcano.sh"),
    workload_kinds=(status.JOB_KIND, POD_GROUP),
)
