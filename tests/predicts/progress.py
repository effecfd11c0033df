"""How far the controllers have got with a gang, read from their own objects.

Nothing here asks gpulab for a workload's state, since that is what is on trial.
"""

from gpulab.documents import dig
from gpulab.kube.objects import (
    DEPLOYMENT,
    EVENT,
    JOB,
    POD,
    REPLICA_SET,
    Kind,
    annotations_of,
    condition,
    deleting,
    ended,
    is_true,
    name,
    namespace,
    owners,
    phase,
    uid,
)
from predicts.clusters import PRIORITIES
from predicts.nodes import GPU
from predicts.rules import PATIENT
from predicts.trial import VOLCANO_JOB

RESOURCE_QUOTA = Kind("v1", "ResourceQuota")
#: The kind in which each scheduler keeps its record of a workload.
RECORDS = {
    "kueue": Kind("kueue.x-k8s.io/v1beta2", "Workload"),
    "kai": Kind("scheduling.run.ai/v2alpha2", "PodGroup"),
    "volcano": Kind("scheduling.volcano.sh/v1beta1", "PodGroup"),
}


class Progress:
    """`objects` lists the cluster's objects of one kind."""

    def __init__(self, objects, scheduler):
        self._objects, self._scheduler = objects, scheduler
        self._job_kind = VOLCANO_JOB if scheduler == "volcano" else JOB
        self._record_kinds = [RECORDS[scheduler]] if scheduler in RECORDS else []
        #: Owners first.
        self.kinds = [self._job_kind, DEPLOYMENT, REPLICA_SET, POD, *self._record_kinds]

    def belongings(self, gang, kinds=None):
        """The gang's objects. Each has the gang's name in its own, or in its owner's."""
        return [
            obj
            for kind in (self.kinds if kinds is None else kinds)
            for obj in self._objects(kind)
            if any(gang.name in each["name"] for each in (obj["metadata"], *owners(obj)))
        ]

    def pods(self, gang):
        return [pod for pod in self.belongings(gang, [POD]) if not ended(pod) and not deleting(pod)]

    def running_pods(self, gang):
        return [pod for pod in self.pods(gang) if phase(pod) == "Running"]

    def runs_whole(self, gang):
        """Whether all its pods run: those that Kueue admitted, or those of its newest revision."""
        running = [pod for pod in self.running_pods(gang) if _is_of_revision(pod, gang)]
        return len(running) >= self._size(gang)

    def fingerprint(self, gang):
        """Changes whenever a scheduler gives the gang something."""
        pods = {(uid(pod), pod["spec"].get("nodeName"), phase(pod)) for pod in self.pods(gang)}
        return pods, sorted(map(_is_admitted, self._records(gang)))

    def was_refused_pods(self, gang):
        """Whether the API server has refused to create one of its pods."""
        owned = {uid(obj) for obj in self.belongings(gang, [self._job_kind, REPLICA_SET])}
        return any(
            event.get("reason") == "FailedCreate" and event["involvedObject"].get("uid") in owned
            for event in self._objects(EVENT)
        )

    def next_step(self, gang):
        """What a controller has yet to do before the gang is in a scheduler's hands, or runs."""
        records, pods = self._records(gang), self.pods(gang)
        for pod in self.belongings(gang, [POD]):
            if step := self._next_step_of_pod(pod, records):
                return f"{name(pod)} {step}"
        if self._expects_record(gang, pods) and not records:
            return f"{gang.name} has no {self._record_kinds[0].name}"
        is_queued = gang.form == "job" and self._scheduler in ("kueue", "volcano")
        if is_queued and not any(map(_is_admitted, records)):
            return None
        made = sum(_is_of_revision(pod, gang) for pod in pods)
        if made < self._size(gang) and not self.was_refused_pods(gang):
            return f"{gang.name} lacks pods"
        return None

    def unadmitted(self, gangs):
        """The records of those of the gangs that Kueue or Volcano has not admitted."""
        return [each for gang in gangs for each in self._records(gang) if not _is_admitted(each)]

    def stale_quota(self):
        """A ResourceQuota whose count is not that of its namespace's pods."""
        for quota in self._objects(RESOURCE_QUOTA):
            pods = (pod for pod in self._objects(POD) if namespace(pod) == namespace(quota))
            asked = sum(_gpus(pod) for pod in pods if not ended(pod))
            if dig(quota, "status", "used", f"requests.{GPU}") != str(asked):
                return f"the ResourceQuota of {namespace(quota)} has not counted its pods"
        return None

    def _records(self, gang):
        return self.belongings(gang, self._record_kinds)

    def _size(self, gang):
        if gang.fewest_pods and (jobs := self.belongings(gang, [JOB])):
            return jobs[0]["spec"]["parallelism"]
        return gang.pods - gang.absent_pods

    def _expects_record(self, gang, pods):
        if self._scheduler == "kueue":
            priority = gang.priority or dig(gang.overlay, "spec", "priorityClassName")
            is_whole = gang.form == "job" or (pods and not gang.absent_pods)
            return is_whole and priority in (*PRIORITIES, PATIENT)
        if self._scheduler == "volcano" and gang.form == "job":
            return True
        return bool(self._record_kinds and pods)

    def _next_step_of_pod(self, pod, records):
        spec = pod["spec"]
        if deleting(pod):
            return "is stopping"
        if "nodeName" in spec:
            return "is starting" if phase(pod) == "Pending" else None
        if spec.get("schedulingGates"):
            holders = (owner for each in records if _is_admitted(each) for owner in owners(each))
            is_admitted = {uid(pod), *(owner["uid"] for owner in owners(pod))}.intersection(
                owner["uid"] for owner in holders
            )
            return "is admitted, but gated" if is_admitted else None
        if spec["schedulerName"] == "default-scheduler":
            was_tried = condition(pod, "PodScheduled").get("reason") not in (
                None,
                "SchedulingGated",
            )
            return None if was_tried else "has not been tried"
        is_member = set(map(name, records)).intersection(annotations_of(pod).values())
        return None if is_member else "is in no PodGroup"


def _is_admitted(record):
    """Whether Kueue or Volcano lets the workload have pods."""
    is_enqueued = dig(record, "status", "phase", default="Pending") != "Pending"
    return is_enqueued or is_true(record, "Admitted")


def _is_of_revision(pod, gang):
    image = gang.template()["spec"]["containers"][0]["image"]
    return pod["spec"]["containers"][0]["image"] == image


def _gpus(pod):
    return int(dig(pod["spec"]["containers"][0], "resources", "limits", GPU, default=0))
