"""A generated cluster in a lab: building it, changing it, and clearing it away."""

import itertools
import shlex
from contextlib import suppress

from gpulab.documents import dig
from gpulab.kube.client import ApiError
from gpulab.kube.objects import (
    EVENT,
    JOB,
    POD,
    Kind,
    Ref,
    deleting,
    is_true,
    labels,
    name,
    phase,
    uid,
)
from gpulab.runner.idle import wait_for_idle
from gpulab.support.waiting import wait_for
from predicts.clusters import KUEUE_GROUP
from predicts.nodes import NODE_GROUP
from predicts.progress import Progress
from predicts.trial import VOLCANO_JOB

_TIMEOUT = 120
#: How long a controller may take over a step before the trial notes that, and goes on.
_STEP_PATIENCE = 20
#: How long a volume may take to be bound, which happens after a scheduler's cycle.
_BINDING_PATIENCE = 5
#: A controller whose pods were refused tries again after a pause that doubles up to a minute.
_BACKOFF_PATIENCE = 70
_EDITED = "example.com/edited"
_VOLCANO_QUEUE = Kind("scheduling.volcano.sh/v1beta1", "Queue")
_UNSAVED = ("Secret", "Lease", "CustomResourceDefinition", "ComponentStatus")
_UNSAVED_GROUPS = ("rbac.authorization.k8s.io", "events.k8s.io", "authorization.k8s.io")
_submissions = itertools.count(1)


class _EveryWorkload:
    """Excuses all workloads from having a verdict, which `why` may rightly or wrongly lack."""

    def __contains__(self, _):
        return True


class LiveCluster:
    def __init__(self, lab, watcher, cluster):
        self._lab, self._watcher, self._kube = lab, watcher, lab.driver.kube
        self.cluster = cluster
        self.progress = Progress(watcher.objects, cluster.scheduler.name)
        #: The gangs that are in the cluster, by name.
        self.gangs = {}
        #: For each gang that could not be submitted, why not.
        self.left_out = {}
        #: The controllers' steps that were waited for in vain.
        self.stalls = []

    def build(self):
        """Apply the whole cluster, and return once it is idle."""
        cluster = self.cluster
        for node in cluster.nodes:
            self._edit_node(node, cordoned=False)
        self._apply(cluster.setting())
        rollouts = [gang for gang in cluster.waiting if gang.previous]
        if rollouts:
            self._start([gang.previous for gang in rollouts])
        self._start(cluster.fillers)
        # Nothing may start in a queue that is yet to be closed, or to be given a child.
        changes = cluster.after_submission()
        for node in cluster.nodes:
            self._edit_node(node, cordoned=node.cordoned or bool(changes))
        for gang in cluster.waiting:
            self._submit(gang)
        self.settle()
        if changes:
            self._apply(changes)
            self.settle()
            for node in cluster.nodes:
                self._edit_node(node, node.cordoned)
            self.settle()

    def clear(self):
        """Remove all but the namespaces, which are slow to go, and a Topology, which may never."""
        self.end(list(self.gangs.values()))
        objects = [*self.cluster.setting(), *self.cluster.late_objects]
        staying = ("Namespace", "Topology")
        refs = [Ref.of(obj) for obj in reversed(objects) if obj["kind"] not in staying]

        def remaining():
            for ref in list(refs):
                with suppress(ApiError):  # a parent queue, until its children are seen to be gone
                    self._kube.delete(ref)
                if self._kube.get(ref) is None:
                    refs.remove(ref)
            pods = (
                pod for space in self.cluster.namespaces for pod in self._kube.items(POD, space)
            )
            return next(map(str, refs), None) or next(map(name, pods), None)

        wait_for("the cluster's objects to go", remaining, _TIMEOUT)
        for space in self.cluster.namespaces:
            self._kube.call("DELETE", self._kube.collection(EVENT, space))

    def submit(self, gangs):
        """Submit gangs, each after its earlier revision if it has one, and wait until idle."""
        if previous := [gang.previous for gang in gangs if gang.previous]:
            cordoned = [node for node in self.cluster.nodes if node.cordoned]
            for node in cordoned:  # as in `build`, the earlier revision came before the cordon
                self._edit_node(node, cordoned=False)
            self._start(previous)
            for node in cordoned:
                self._edit_node(node, cordoned=True)
        for gang in gangs:
            self._submit(gang)
        self.settle()

    def end(self, gangs):
        """Delete gangs, and return once all their objects have gone."""
        for gang in gangs:
            self.gangs.pop(gang.name, None)
        self._watcher.confirm()
        deleted = set()

        def gone(_):
            # The garbage collector takes up to 30 s to learn of a new kind of owner.
            left = [obj for gang in gangs for obj in self.progress.belongings(gang)]
            for obj in left:
                if uid(obj) not in deleted:
                    deleted.add(uid(obj))
                    self._kube.delete(Ref.of(obj))
                elif deleting(obj) and KUEUE_GROUP in labels(obj):
                    self._release(obj)
            return not left

        self._watcher.start_idle_timeout(_TIMEOUT)
        self._watcher.wait_for("deleted workloads are still there", gone)
        self._await(self.progress.stale_quota)

    def settle(self):
        """Return once no controller has a step left to take, and the schedulers are idle."""

        def next_step():
            steps = map(self.progress.next_step, self.gangs.values())
            return next((step for step in steps if step and step not in self.stalls), None)

        is_kueue = self.cluster.scheduler.name == "kueue"
        self._watcher.confirm()
        while True:
            self._await(next_step)
            if len(self.running()) == len(self.gangs):
                return
            if is_kueue:
                self._await_admissions()
            before = self.fingerprints()
            self._await_idle([] if is_kueue else self._lab.components)
            if not next_step() and self.fingerprints() == before:
                return

    def running(self):
        """The gangs that run whole."""
        return list(filter(self.progress.runs_whole, self.gangs.values()))

    def fingerprints(self):
        return {gang.name: self.progress.fingerprint(gang) for gang in self.gangs.values()}

    def starts(self, gang):
        """Whether a gang comes to run whole after a change that was made for it."""

        def has_pods(_):
            return len(self.progress.pods(gang)) >= gang.pods

        self.settle()
        if self.progress.was_refused_pods(gang) and not has_pods(None):
            # Any edit of a Job ends its controller's pause.
            for job in self.progress.belongings(gang, [JOB]):
                self._kube.patch(Ref.of(job), {"metadata": {"annotations": {_EDITED: "true"}}})
            self._watcher.start_idle_timeout(_TIMEOUT)
            self._watcher.wait_for(f"{gang.name} lacks pods", has_pods, _BACKOFF_PATIENCE)
            self.settle()
        patience = _BINDING_PATIENCE if dig(gang.overlay, "spec", "volumes") else 0
        self._watcher.start_idle_timeout(_TIMEOUT)
        return self._watcher.wait_for(
            f"{gang.name} does not run", lambda _: self.progress.runs_whole(gang), patience
        )

    def run_command(self, command):
        """Run a command that `why` printed. Returns its error, if it has one."""
        words = shlex.split(command)
        while words:
            end = words.index("&&") if "&&" in words else len(words)
            match words[:end]:
                case ["kubectl", *arguments]:
                    if (done := self._lab.try_kubectl(*arguments)).returncode:
                        return done.stderr.strip()
                case ["vcctl", "queue", "operate", "--action", "open", "--name", queue]:
                    self._apply([self.cluster.scheduler.command("OpenQueue", queue)])
                case _:
                    return "the trial cannot run such a command"
            words = words[end + 1 :]
        return None

    def setting(self):
        """The nodes, and the objects that are no gang's, as they are now."""
        made = (*(node.manifest() for node in self.cluster.nodes), *self.cluster.setting())
        # A claim and its volume are bound for good, and no command edits them.
        editable = (each for each in made if not each["kind"].startswith("PersistentVolume"))
        return [obj for each in editable if (obj := self._kube.get(Ref.of(each)))]

    def restore(self, setting):
        """Give objects the labels and the spec that they had in an earlier `setting()`."""
        for old in setting:
            now = self._kube.get(ref := Ref.of(old))
            if (labels(now), now.get("spec")) != (labels(old), old.get("spec")):
                patch = [
                    {"op": "add", "path": "/metadata/labels", "value": labels(old)},
                    {"op": "add", "path": "/spec", "value": old.get("spec", {})},
                ]
                headers = {"Content-Type": "application/json-patch+json"}
                self._kube.call("PATCH", self._kube.path(ref), patch, headers=headers)
                self._await_ready(old)

    def dump(self):
        """Every object, but for secrets and the API server's own."""
        found = []
        for version in dict.fromkeys(("v1", *self._kube.preferred_versions())):
            for kind in self._kube.discover(version):
                if kind.name not in _UNSAVED and kind.group not in _UNSAVED_GROUPS:
                    with suppress(ApiError):  # a kind that cannot be listed
                        found += self._kube.items(kind)
        return found

    def _await_admissions(self):
        """Wait for Kueue to be idle, which takes it seconds to show, or to have admitted all."""

        def is_done(_):
            return not self.progress.unadmitted(self.gangs.values())

        if not is_done(None):
            with self._watcher.interrupted_when(is_done):
                self._await_idle(self._lab.components)

    def _await_idle(self, components):
        idle = wait_for_idle(self._watcher, components, _TIMEOUT, undecided=_EveryWorkload())
        assert not idle.loop, f"a preemption loop: {idle.loop}"

    def _start(self, gangs):
        """Submit gangs that are meant to run, and take away any that does not."""
        for gang in gangs:
            self._submit(gang)
        self.settle()
        if waiting := [gang for gang in gangs if not self.progress.runs_whole(gang)]:
            self.end(waiting)

    def _submit(self, gang):
        if gang.previous and gang.name not in self.gangs:
            self.left_out[gang.name] = "its first revision did not run"
            return
        try:
            for obj in self.cluster.scheduler.workload(gang):
                if Kind.of(obj) == VOLCANO_JOB:
                    # Its controller can take a new job for the deleted one of the same name.
                    obj["metadata"]["name"] += f"-{next(_submissions)}"
                (self._kube.apply if gang.form == "deployment" else self._kube.create)(obj)
        except ApiError as error:
            self.left_out[gang.name] = str(error)
            self.end([gang])
        else:
            self.gangs[gang.name] = gang

    def _release(self, pod):
        """Kueue keeps a deleted pod of a group until another replaces it."""
        if pod["metadata"].get("finalizers"):
            with suppress(ApiError):  # it has just gone
                self._kube.patch(Ref.of(pod), {"metadata": {"finalizers": None}})

    def _edit_node(self, node, cordoned):
        made = node.manifest()
        metadata = {"labels": {NODE_GROUP: None} | labels(made)}
        spec = made["spec"] | {"unschedulable": cordoned}
        self._kube.patch(Ref.of(made), {"metadata": metadata, "spec": spec})

    def _apply(self, objects):
        parents = {dig(obj, "spec", "parent") for obj in objects}
        for obj in objects:
            self._kube.apply(obj)
            if obj["kind"] == "PersistentVolume" or name(obj) in parents:  # a later one names it
                self._await_ready(obj)
        for obj in objects:
            self._await_ready(obj)

    def _await_ready(self, obj):
        def unready():
            return None if self._is_ready(obj) else "it is not ready"

        wait_for(str(Ref.of(obj)), unready, _TIMEOUT)

    def _is_ready(self, obj):
        def status(*keys, ref=None):
            return dig(self._kube.get(ref or Ref.of(obj)), "status", *keys)

        match obj["kind"]:
            case "Namespace":
                return self._kube.get(Ref(Kind("v1", "ServiceAccount"), "default", name(obj)))
            case "PersistentVolume":
                return phase(self._kube.get(Ref.of(obj))) != "Pending"
            case "PersistentVolumeClaim":
                return obj["spec"]["storageClassName"] or status("phase") == "Bound"
            case "ResourceQuota":
                now = self._kube.get(Ref.of(obj))
                return dig(now, "status", "hard") == now["spec"]["hard"]
            case "Deployment":
                return status("readyReplicas")
            case "ClusterQueue":
                is_stopped = obj["spec"].get("stopPolicy") == "Hold"
                return is_stopped or is_true(self._kube.get(Ref.of(obj)), "Active")
            case "Queue":
                (component,) = self._lab.components
                return not component.object_not_ready(self._kube, Ref.of(obj))
            case "Command":
                state = status("state", ref=Ref(_VOLCANO_QUEUE, obj["target"]["name"]))
                return (state == "Open") == (obj["action"] == "OpenQueue")
        return True

    def _await(self, next_step):
        self._watcher.start_idle_timeout(_TIMEOUT)
        if not self._watcher.wait_for("a step", lambda _: not next_step(), _STEP_PATIENCE):
            self.stalls.append(next_step())
