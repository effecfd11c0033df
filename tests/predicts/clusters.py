"""For each scheduler: random queues and jobs, with gangs, borrowing and preemption."""

from dataclasses import dataclass, field

GPU = "nvidia.com/gpu"
NAMESPACE = "teams"
TEAMS = ("red", "green", "blue")
PRIORITIES = {"low": 10, "middle": 50, "high": 90}


def manifest(api_version, kind, name, namespace=None, metadata=None, **fields):
    placed = {"namespace": namespace} if namespace else {}
    head = {"name": name, **placed, **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": head, **fields}


def priority_classes():
    return [
        manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        for name, value in PRIORITIES.items()
    ]


@dataclass(frozen=True)
class Team:
    name: str
    #: The GPUs that it is promised, and the most that it may hold.
    quota: int
    limit: int
    #: Only Kueue has this choice.
    strict: bool = False


@dataclass(frozen=True)
class Gang:
    name: str
    team: str
    pods: int
    gpus: int
    priority: str

    def template(self, **spec):
        resources = {"limits": {GPU: self.gpus}}
        work = {"name": "work", "image": "busybox:1.37", "command": ["sleep", "86400"]}
        spec |= {"restartPolicy": "Never", "containers": [work | {"resources": resources}]}
        return {"spec": spec | {"terminationGracePeriodSeconds": 1}}

    def batch_job(self, metadata, **pod_spec):
        counts = {"parallelism": self.pods, "completions": self.pods, "backoffLimit": 1000}
        spec = counts | {"template": self.template(**pod_spec)}
        return manifest("batch/v1", "Job", self.name, NAMESPACE, metadata, spec=spec)


@dataclass(frozen=True)
class Kueue:
    api = "kueue.x-k8s.io/v1beta2"
    values: dict = field(default_factory=dict)

    def common(self):
        classes = [
            manifest(self.api, "WorkloadPriorityClass", name, value=value)
            for name, value in PRIORITIES.items()
        ]
        local = [
            manifest(self.api, "LocalQueue", team, NAMESPACE, spec={"clusterQueue": team})
            for team in TEAMS
        ]
        return [manifest(self.api, "ResourceFlavor", "gpus"), *classes, *local]

    def queue(self, team):
        quota = {"name": GPU, "nominalQuota": team.quota, "borrowingLimit": team.limit - team.quota}
        flavors = [{"name": "gpus", "resources": [quota]}]
        spec = {
            "cohortName": "all",
            "namespaceSelector": {},
            "queueingStrategy": "StrictFIFO" if team.strict else "BestEffortFIFO",
            "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
        }
        return manifest(self.api, "ClusterQueue", team.name, spec=spec)

    def job(self, gang):
        prefix = "kueue.x-k8s.io"
        labels = {f"{prefix}/queue-name": gang.team, f"{prefix}/priority-class": gang.priority}
        return gang.batch_job({"labels": labels})


@dataclass(frozen=True)
class Kai:
    values: dict = field(default_factory=dict)

    def common(self):
        return priority_classes()

    def queue(self, team):
        unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
        gpu = {"quota": team.quota, "limit": team.limit, "overQuotaWeight": 1}
        resources = {"gpu": gpu, "cpu": unbounded, "memory": unbounded}
        return manifest("scheduling.run.ai/v2", "Queue", team.name, spec={"resources": resources})

    def job(self, gang):
        metadata = {
            "labels": {"kai.scheduler/queue": gang.team},
            "annotations": {"kai.scheduler/batch-min-member": str(gang.pods)},
        }
        return gang.batch_job(
            metadata, schedulerName="kai-scheduler", priorityClassName=gang.priority
        )


#: gpulab's own does not preempt, and evicts pod by pod. The copy must get this from the capture.
_VOLCANO_CONFIGURATION = """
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


@dataclass(frozen=True)
class Volcano:
    values: dict = field(
        default_factory=lambda: {"custom": {"scheduler_config_override": _VOLCANO_CONFIGURATION}}
    )

    def common(self):
        return priority_classes()

    def queue(self, team):
        spec = {"reclaimable": True, "deserved": {GPU: team.quota}, "capability": {GPU: team.limit}}
        return manifest("scheduling.volcano.sh/v1beta1", "Queue", team.name, spec=spec)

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
        return manifest("batch.volcano.sh/v1alpha1", "Job", gang.name, NAMESPACE, spec=spec)


SCHEDULERS = {"kueue": Kueue(), "kai": Kai(), "volcano": Volcano()}
