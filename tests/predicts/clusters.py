"""What a generated cluster is made of, and its manifests under each scheduler."""

from dataclasses import dataclass, field, replace

from predicts.nodes import GPU, HOSTNAME, RACK

NAMESPACE = "teams"
TEAMS = ("red", "green", "blue")
PRIORITIES = {"low": 10, "middle": 50, "high": 90}
KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name"
KUEUE_GROUP_SIZE = "kueue.x-k8s.io/pod-group-total-count"
KUEUE_PRIORITY = "kueue.x-k8s.io/priority-class"


def manifest(api_version, kind, name, namespace=None, metadata=None, **fields):
    placed = {"namespace": namespace} if namespace else {}
    head = {"name": name, **placed, **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": head, **fields}


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def merged(first, second):
    """Mappings merge key by key, lists are joined, and anything else is replaced."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: merged(first.get(key), value) for key, value in second.items()}
    if isinstance(first, list) and isinstance(second, list):
        return first + [each for each in second if each not in first]
    return second


@dataclass(frozen=True)
class Team:
    """A queue."""

    name: str
    #: The GPUs that it is promised, and the most that it may hold. Under Kueue, of each flavor.
    quota: int
    limit: int
    #: Only Kueue has these choices. `flavors` holds pools; with none, one flavor has every node.
    strict: bool = False
    preempts: bool = True
    cohort: str | None = "all"
    flavors: tuple = ()
    #: With no `flavors`: its one flavor has a Topology.
    by_topology: bool = False
    #: Under Kueue and Volcano.
    stopped: bool = False
    #: Under KAI and Volcano.
    parent: str | None = None
    #: Under Volcano.
    node_groups: tuple = ()


@dataclass(frozen=True)
class Gang:
    """A workload of like pods."""

    name: str
    team: str
    pods: int
    gpus: int
    priority: str | None
    namespace: str = NAMESPACE
    #: Laid over its pod template, and over its container.
    overlay: dict = field(default_factory=dict)
    container: dict = field(default_factory=dict)
    #: `job`, `group` (bare pods), `deployment` or `statefulset`.
    form: str = "job"
    #: False for a job that goes straight to kube-scheduler.
    queued: bool = True
    #: How many of a group's pods are never created.
    absent_pods: int = 0
    #: The fewest pods with which Kueue may admit it.
    fewest_pods: int | None = None
    #: For a Deployment in a rolling update: the revision that runs first.
    previous: "Gang | None" = None
    #: The rules that it drew, in words. They are for a reader, and decide no trial.
    rules: tuple = ()

    def with_spec(self, **spec):
        return self.with_template(spec=spec)

    def with_template(self, **template):
        return replace(self, overlay=merged(self.overlay, template))

    def with_container(self, **container):
        return replace(self, container=merged(self.container, container))

    def template(self, metadata=None, **spec):
        work = {"name": "work", "image": "busybox:1.37", "command": ["sleep", "86400"]}
        work["resources"] = {"limits": {GPU: self.gpus} if self.gpus else {}}
        spec = {key: value for key, value in spec.items() if value}
        spec |= {"restartPolicy": "Never", "containers": [merged(work, self.container)]}
        template = {"spec": spec | {"terminationGracePeriodSeconds": 1}}
        return merged(template | ({"metadata": metadata} if metadata else {}), self.overlay)

    def batch_job(self, metadata, **pod_spec):
        counts = {"parallelism": self.pods, "completions": self.pods, "backoffLimit": 1000}
        spec = counts | {"template": self.template(**pod_spec)}
        return manifest("batch/v1", "Job", self.name, self.namespace, metadata, spec=spec)

    def bare_pods(self, metadata, **pod_spec):
        template = self.template(metadata, **pod_spec)
        names = (f"{self.name}-{index}" for index in range(self.pods - self.absent_pods))
        return [manifest("v1", "Pod", name, self.namespace, **template) for name in names]

    def deployment(self, metadata, **pod_spec):
        own = {"app": self.name}
        template = self.template(merged(metadata, {"labels": own}), **pod_spec)
        template["spec"]["restartPolicy"] = "Always"
        spec = {
            "replicas": self.pods,
            "selector": {"matchLabels": own},
            "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "template": template,
        }
        return manifest("apps/v1", "Deployment", self.name, self.namespace, metadata, spec=spec)


class KubeScheduler:
    """The manifests for kube-scheduler alone. Each other scheduler changes what differs."""

    name = "kube-scheduler"

    def values(self, evicting):
        """The Helm values of a lab in which workloads may evict each other, or may not."""
        return {}

    def classes(self):
        return [priority_class(name, value) for name, value in PRIORITIES.items()]

    def queueing(self, teams, namespaces, topology):
        """What the teams' queues need beside themselves."""
        return []

    def queues(self, teams):
        return []

    def after_submission(self, teams):
        """The changes to queues that would have had a webhook refuse their workloads."""
        return []

    def workload(self, gang):
        if gang.form == "group":
            return self.group(gang)
        if gang.form == "statefulset":
            made = self.deployment(gang)
            del made["spec"]["strategy"]
            return [made | {"kind": "StatefulSet"}]
        if not gang.queued:
            return [KubeScheduler.job(self, gang)]
        return [self.deployment(gang) if gang.form == "deployment" else self.job(gang)]

    def job(self, gang):
        return gang.batch_job({}, priorityClassName=gang.priority)

    def deployment(self, gang):
        return gang.deployment({}, priorityClassName=gang.priority)


class Kueue(KubeScheduler):
    name = "kueue"
    api = "kueue.x-k8s.io/v1beta2"

    def classes(self):
        return super().classes() + [
            manifest(self.api, "WorkloadPriorityClass", name, value=value)
            for name, value in PRIORITIES.items()
        ]

    def queueing(self, teams, namespaces, topology):
        pools = dict.fromkeys(pool for team in teams for pool in team.flavors)
        aware = {"topologyName": "racks"} if topology else {}
        flavors = [
            manifest(
                self.api, "ResourceFlavor", pool.name, spec={"nodeLabels": pool.selector()} | aware
            )
            for pool in pools
        ]
        if topology and not flavors:
            spec = {"nodeLabels": {"gpulab.dev/fake-gpus": "true"}} | aware
            flavors = [manifest(self.api, "ResourceFlavor", "racks", spec=spec)]
        local = [
            manifest(self.api, "LocalQueue", team.name, space, spec={"clusterQueue": team.name})
            for team in teams
            for space in namespaces
        ]
        levels = [{"nodeLabel": label} for label in (RACK, HOSTNAME)]
        return [
            *[manifest(self.api, "Topology", "racks", spec={"levels": levels})] * topology,
            *(flavors or [manifest(self.api, "ResourceFlavor", "gpus")]),
            *local,
        ]

    def queues(self, teams):
        return list(map(self.queue, teams))

    def queue(self, team):
        spec = {
            "namespaceSelector": {},
            "queueingStrategy": "StrictFIFO" if team.strict else "BestEffortFIFO",
            "resourceGroups": [self._resource_group(team)],
        }
        if team.cohort:
            spec["cohortName"] = team.cohort
        if team.preempts:
            spec["preemption"] = {
                "reclaimWithinCohort": "Any",
                "withinClusterQueue": "LowerPriority",
            }
        if team.stopped:
            spec["stopPolicy"] = "Hold"
        return manifest(self.api, "ClusterQueue", team.name, spec=spec)

    def _resource_group(self, team):
        gpus = {"name": GPU, "nominalQuota": team.quota}
        if team.cohort:
            gpus["borrowingLimit"] = team.limit - team.quota
        if team.preempts:
            flavor = {"name": "racks" if team.by_topology else "gpus", "resources": [gpus]}
            return {"coveredResources": [GPU], "flavors": [flavor]}
        ample = [{"name": "cpu", "nominalQuota": 200}, {"name": "memory", "nominalQuota": "2Ti"}]
        none = {"name": GPU, "nominalQuota": 0}
        quotas = {pool.name: gpus if pool.gpus else none for pool in team.flavors}
        flavors = [
            {"name": flavor, "resources": [*ample, quota]}
            for flavor, quota in (quotas or {"gpus": gpus}).items()
        ]
        return {"coveredResources": ["cpu", "memory", GPU], "flavors": flavors}

    def _queued(self, gang):
        priority = {KUEUE_PRIORITY: gang.priority} if gang.priority else {}
        return {"labels": {"kueue.x-k8s.io/queue-name": gang.team} | priority}

    def job(self, gang):
        fewest = {"annotations": {"kueue.x-k8s.io/job-min-parallelism": str(gang.fewest_pods)}}
        return gang.batch_job(self._queued(gang) | (fewest if gang.fewest_pods else {}))

    def group(self, gang):
        member = {
            "labels": {KUEUE_GROUP: gang.name},
            "annotations": {KUEUE_GROUP_SIZE: str(gang.pods)},
        }
        return gang.bare_pods(merged(self._queued(gang), member))

    def deployment(self, gang):
        return gang.deployment(self._queued(gang))


class Kai(KubeScheduler):
    name = "kai"

    def values(self, evicting):
        if evicting:
            return {}
        off = {action: {"enabled": False} for action in ("consolidation", "reclaim", "preempt")}
        pace = {"schedule-period": "200ms", "qps": "1000", "burst": "2000", "v": "1"}
        return {"shardSpec": {"actions": off, "args": pace}}

    def queues(self, teams):
        return list(map(self.queue, teams))

    def queue(self, team):
        unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
        gpu = {"quota": team.quota, "limit": team.limit, "overQuotaWeight": 1}
        spec = {"resources": {"gpu": gpu, "cpu": unbounded, "memory": unbounded}}
        if team.parent:
            spec["parentQueue"] = team.parent
        return manifest("scheduling.run.ai/v2", "Queue", team.name, spec=spec)

    def _queued(self, gang):
        return {"labels": {"kai.scheduler/queue": gang.team}}

    def _pod_spec(self, gang):
        return {"schedulerName": "kai-scheduler", "priorityClassName": gang.priority}

    def job(self, gang):
        whole = {"annotations": {"kai.scheduler/batch-min-member": str(gang.pods)}}
        return gang.batch_job(self._queued(gang) | whole, **self._pod_spec(gang))

    def group(self, gang):
        spec = {"minMember": gang.pods, "queue": gang.team, "priorityClassName": gang.priority}
        member = self._queued(gang) | {"annotations": {"pod-group-name": gang.name}}
        return [
            manifest(
                "scheduling.run.ai/v2alpha2", "PodGroup", gang.name, gang.namespace, spec=spec
            ),
            *gang.bare_pods(member, **self._pod_spec(gang)),
        ]

    def deployment(self, gang):
        return gang.deployment(self._queued(gang), **self._pod_spec(gang))


#: gpulab's own does not preempt, and evicts pod by pod. The copy must get this from the capture.
_EVICTING_VOLCANO = """
actions: enqueue, allocate, backfill, gangreclaim, gangpreempt
tiers:
  - plugins:
      - {name: priority}
      - {name: gang}
      - {name: conformance}
  - plugins:
      - {name: drf, enablePreemptable: false}
      - {name: predicates}
      - {name: capacity}
      - {name: nodeorder}
      - {name: binpack}
"""
_PATIENT_VOLCANO = """
actions: enqueue, allocate, backfill
tiers:
  - plugins:
      - {name: priority}
      - {name: gang}
      - {name: conformance}
  - plugins:
      - {name: drf}
      - {name: predicates}
      - {name: capacity, enableHierarchy: true}
      - {name: nodegroup, arguments: {strict: false}}
      - {name: nodeorder}
      - {name: binpack}
"""


class Volcano(KubeScheduler):
    name = "volcano"
    api = "scheduling.volcano.sh/v1beta1"

    def values(self, evicting):
        if evicting:
            return {"custom": {"scheduler_config_override": _EVICTING_VOLCANO}}
        pace = {"scheduler_schedule_period": "200ms", "scheduler_log_level": 1}
        return {"custom": {"scheduler_config_override": _PATIENT_VOLCANO} | pace}

    def queues(self, teams):
        return list(map(self.queue, teams))

    def after_submission(self, teams):
        return [self.command("CloseQueue", team.name) for team in teams if team.stopped]

    def queue(self, team):
        spec = {"reclaimable": True, "deserved": {GPU: team.quota}, "capability": {GPU: team.limit}}
        if team.parent:
            spec["parent"] = team.parent
        if team.node_groups:
            required = {"requiredDuringSchedulingIgnoredDuringExecution": list(team.node_groups)}
            spec["affinity"] = {"nodeGroupAffinity": required}
        return manifest(self.api, "Queue", team.name, spec=spec)

    def command(self, action, called, kind=None):
        """What `vcctl` sends about a queue, or an object of another kind."""
        version, kind = (kind.api_version, kind.name) if kind else (self.api, "Queue")
        target = {"apiVersion": version, "kind": kind, "name": called, "uid": "unread"}
        name = f"{action.lower()}-{called}"
        api = "bus.volcano.sh/v1alpha1"
        return manifest(api, "Command", name, NAMESPACE, action=action, target=target)

    def job(self, gang):
        template = gang.template(priorityClassName=gang.priority)
        spec = {
            "queue": gang.team,
            "priorityClassName": gang.priority,
            "minAvailable": gang.pods,
            "maxRetry": 1000,
            "policies": [{"event": "PodEvicted", "action": "RestartJob"}],
            "tasks": [{"name": "work", "replicas": gang.pods, "template": template}],
        }
        return manifest("batch.volcano.sh/v1alpha1", "Job", gang.name, gang.namespace, spec=spec)

    def group(self, gang):
        spec = {"minMember": gang.pods, "queue": gang.team, "priorityClassName": gang.priority}
        member = {"annotations": {"scheduling.k8s.io/group-name": gang.name}}
        return [
            manifest(self.api, "PodGroup", gang.name, gang.namespace, spec=spec),
            *gang.bare_pods(member, schedulerName="volcano", priorityClassName=gang.priority),
        ]

    def deployment(self, gang):
        queued = {"annotations": {"scheduling.volcano.sh/queue-name": gang.team}}
        return gang.deployment(queued, schedulerName="volcano", priorityClassName=gang.priority)


SCHEDULERS = {each.name: each for each in (Kueue(), Kai(), Volcano(), KubeScheduler())}


@dataclass(frozen=True)
class Cluster:
    """One generated cluster. Its manifests need no lab."""

    scheduler: KubeScheduler
    #: The shape of the lab that it is for, and what the seed adds to that lab's nodes.
    shape: dict
    nodes: tuple = ()
    namespaces: tuple = (NAMESPACE,)
    teams: tuple = ()
    #: Whether Kueue's flavors have a Topology.
    topology: bool = False
    #: Classes, accounts, volumes, quotas, and the services that never end.
    objects: tuple = ()
    #: The gangs that are submitted first, and those that then meet a busy cluster.
    fillers: tuple = ()
    waiting: tuple = ()
    #: Objects that are applied once every gang has been submitted.
    late_objects: tuple = ()

    def setting(self):
        """What must exist before the first gang, apart from the nodes."""
        return [
            *(manifest("v1", "Namespace", name) for name in self.namespaces),
            *self.scheduler.classes(),
            *self.scheduler.queueing(self.teams, self.namespaces, self.topology),
            *self.scheduler.queues(self.teams),
            *self.objects,
        ]

    def after_submission(self):
        return [*self.scheduler.after_submission(self.teams), *self.late_objects]

    def manifests(self):
        """Every object, in the order in which it is applied. One that comes twice is updated."""
        previous = [gang.previous for gang in self.waiting if gang.previous]
        gangs = (*previous, *self.fillers, *self.waiting)
        return [
            *(node.manifest() for node in self.nodes),
            *self.setting(),
            *(obj for gang in gangs for obj in self.scheduler.workload(gang)),
            *self.after_submission(),
        ]
