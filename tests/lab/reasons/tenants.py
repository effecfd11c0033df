"""The same queue and the same job, written for each scheduler."""

import itertools
import json
import re
import shlex

from driver import job
from gpulab.hardware.shape import GPU, LEVELS
from gpulab.kube.objects import POD, Ref, name
from gpulab.labs.status import waiting
from queue_manifests import obj

RACK = LEVELS["rack"]
_numbers = itertools.count(1)


class Tenant:
    """One test's queue and workloads, under kube-scheduler alone."""

    def __init__(self, lab, folder):
        self.lab, self.folder, self.kube = lab, folder, lab.run.kube
        self.queue = self.flavor = f"team-{next(_numbers)}"
        self.groups = {}

    def file(self, *objects):
        path = self.folder / f"{next(_numbers)}.yaml"
        path.write_text("\n---\n".join(map(json.dumps, objects)))
        return path

    def apply(self, *objects):
        self.lab.apply(self.file(*objects))

    def open(self, limit=None):
        """Make the queue, with a bound on its GPUs or with none."""

    def manifest(self, called, gpus, pods, level, **pod_spec):
        return job(called, gpus, pods, **pod_spec)

    def template(self, manifest):
        return manifest["spec"]["template"]

    def submit(self, gpus=8, pods=1, level=None, asks=None, labels=None, edit=None, **pod_spec):
        called = f"topology-{next(_numbers)}"  # a word that schedulers use in their messages
        manifest = self.manifest(called, gpus, pods, level, **pod_spec)
        template = self.template(manifest)
        resources = template["spec"]["containers"][0]["resources"]
        resources["limits"] = asks or resources["limits"]
        template.setdefault("metadata", {}).setdefault("labels", {}).update(labels or {})
        if edit:
            edit(manifest)
        return self.track(manifest)

    def track(self, *manifests):
        group = self.lab.submit(self.file(*manifests))
        self.groups[f"{self.lab.namespace}/{name(manifests[0])}"] = group
        return group

    def runs(self, group):
        self.lab.expect(group, running=1, hold=0, timeout=90)
        return group

    def waits(self, group, reason, outlook, **counts):
        """What `gpulab why` says of the group, once it waits for that reason."""
        self.lab.expect(group, **counts or {"pending": 1}, because=reason, hold=0, timeout=60)
        found = waiting(self.lab.run.spec, self.lab.namespace, group.roots[0].name).workloads
        (row,) = (row for row in found if row.reason)
        assert (row.reason, row.outlook) == (reason, outlook), row
        return row

    def end_holders(self, row):
        assert row.holders and row.fix.startswith("wait for ")
        for holder in row.holders:
            self.lab.delete(self.groups[holder])

    def run_command(self, row):
        program, *words = shlex.split(row.command)
        assert program == "kubectl"
        self.lab.kubectl(*words)

    def resubmit(self, group, **changed):
        self.lab.delete(group)
        self.runs(self.submit(**changed))

    def close(self):
        for group in self.groups.values():
            self.lab.delete(group)
        for pod in self.kube.items(POD, self.lab.namespace):
            self.kube.delete(Ref.of(pod), grace=0)


class KueueTenant(Tenant):
    """Its flavor has a topology, so that Kueue itself looks at the nodes."""

    API = "kueue.x-k8s.io/v1beta2"

    def open(self, limit=None, flavor=None, **queue_spec):
        levels = [{"nodeLabel": label} for label in (RACK, LEVELS["node"])]
        nodes = {"nodeLabels": {"nvidia.com/gpu.present": "true"}, "topologyName": self.flavor}
        quota = [{"name": GPU, "nominalQuota": 1000 if limit is None else limit}]
        group = {"coveredResources": [GPU], "flavors": [{"name": self.flavor, "resources": quota}]}
        spec = {"namespaceSelector": {}, "resourceGroups": [group]} | queue_spec
        self.apply(
            obj(self.API, "Topology", self.flavor, levels=levels),
            obj(self.API, "ResourceFlavor", self.flavor, **nodes if flavor is None else flavor),
            obj(self.API, "ClusterQueue", self.queue, **spec),
            obj(self.API, "LocalQueue", self.queue, clusterQueue=self.queue),
        )

    def member(self, number, of):
        """One pod of a group of plain pods."""
        pod = obj("v1", "Pod", f"{self.queue}-{number}", **job("")["spec"]["template"]["spec"])
        marks = dict.fromkeys(
            ("kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/pod-group-name"), self.queue
        )
        size = {"kueue.x-k8s.io/pod-group-total-count": str(of)}
        return pod | {"metadata": pod["metadata"] | {"labels": marks, "annotations": size}}

    def first_in_line(self):
        """An `edit` that gives a job a priority. Kueue orders those of one second by their UIDs."""
        head = {"apiVersion": self.API, "kind": "WorkloadPriorityClass"}
        self.apply(head | {"metadata": {"name": self.queue}, "value": 1})
        label = {"kueue.x-k8s.io/priority-class": self.queue}
        return lambda made: made["metadata"]["labels"].update(label)

    def manifest(self, called, gpus, pods, level, **pod_spec):
        made = job(called, gpus, pods, self.queue, **pod_spec)
        if level:
            required = {"kueue.x-k8s.io/podset-required-topology": level}
            made["spec"]["template"]["metadata"] = {"annotations": required}
        return made


class KaiTenant(Tenant):
    def bounds(self, limit=None, quota=0):
        free = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
        gpu = free | {"quota": quota, "limit": -1 if limit is None else limit}
        return {"gpu": gpu, "cpu": free, "memory": free}

    def open(self, limit=None, quota=0):
        resources = self.bounds(limit, quota)
        self.apply(obj("scheduling.run.ai/v2", "Queue", self.queue, resources=resources))

    def topology(self):
        levels = [{"nodeLabel": label} for label in LEVELS.values()]
        self.apply(obj("kai.scheduler/v1alpha1", "Topology", self.queue, levels=levels))

    def manifest(self, called, gpus, pods, level, **pod_spec):
        pod_spec = {"schedulerName": "kai-scheduler", "priorityClassName": "train"} | pod_spec
        made = job(called, gpus, pods, **pod_spec)
        made["spec"]["template"]["metadata"] = {"labels": {"kai.scheduler/queue": self.queue}}
        made["metadata"]["annotations"] = {"kai.scheduler/batch-min-member": str(pods)}
        if level:
            made["metadata"]["annotations"] |= {
                "kai.scheduler/topology": self.queue,
                "kai.scheduler/topology-required-placement": level,
            }
        return made

    def pod_group(self, called, minimum):
        api = "scheduling.run.ai/v2alpha2"
        spec = {"minMember": minimum, "queue": self.queue, "priorityClassName": "train"}
        marks = {"annotations": {"pod-group-name": called}}
        return obj(api, "PodGroup", called, **spec), "kai-scheduler", marks


class VolcanoTenant(Tenant):
    API = "scheduling.volcano.sh/v1beta1"

    def open(self, limit=None):
        bound = {} if limit is None else {"capability": {GPU: limit}}
        self.apply(obj(self.API, "Queue", self.queue, reclaimable=False, **bound))

    def topology(self):
        def hyper_node(called, tier, kind, selectors):
            members = [{"type": kind, "selector": selector} for selector in selectors]
            api = "topology.volcano.sh/v1alpha1"
            return obj(api, "HyperNode", called, tier=tier, members=members)

        racks = [f"rack-{number}" for number in range(1, 5)]
        for rack in racks:
            self.apply(hyper_node(rack, 1, "Node", [{"labelMatch": {"matchLabels": {RACK: rack}}}]))
        self.apply(hyper_node("all", 2, "HyperNode", [{"exactMatch": {"name": r}} for r in racks]))

    def manifest(self, called, gpus, pods, level, **pod_spec):
        template = job(called, gpus, **pod_spec)["spec"]["template"]
        tasks = [{"name": "work", "replicas": pods, "template": template}]
        spec = {"schedulerName": "volcano", "queue": self.queue, "minAvailable": pods}
        if level:
            spec["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
        return obj("batch.volcano.sh/v1alpha1", "Job", called, tasks=tasks, **spec)

    def template(self, manifest):
        return manifest["spec"]["tasks"][0]["template"]

    def pod_group(self, called, minimum):
        marks = {"annotations": {"scheduling.k8s.io/group-name": called}}
        return (
            obj(self.API, "PodGroup", called, minMember=minimum, queue=self.queue),
            "volcano",
            marks,
        )

    def command(self, action):
        """What `vcctl queue operate` sends."""
        target = {"apiVersion": self.API, "kind": "Queue", "name": self.queue, "uid": "unread"}
        head = {"apiVersion": "bus.volcano.sh/v1alpha1", "kind": "Command"}
        metadata = {"name": f"command-{next(_numbers)}", "namespace": self.lab.namespace}
        self.kube.create(head | {"metadata": metadata, "action": action, "target": target})

    def state(self):
        queues = self.lab.objects(self.API, "Queue")
        return next(q.get("status", {}).get("state") for q in queues if name(q) == self.queue)


class EnqueuedVolcanoTenant(VolcanoTenant):
    """With requests, Volcano counts a job's GPUs before it lets the job have pods."""

    def submit(self, edit=None, **given):
        def with_requests(manifest):
            resources = self.template(manifest)["spec"]["containers"][0]["resources"]
            resources["requests"] = resources["limits"]
            if edit:
                edit(manifest)

        return super().submit(edit=with_requests, **given)


def suggested(row, pattern):
    """The part of the fix that a test must act on."""
    found = re.search(pattern, row.fix)
    assert found, row.fix
    return found.groups() if len(found.groups()) > 1 else found[1]


def numbers(row):
    return [(each.resource, each.asked, each.used, each.limit) for each in row.numbers]
