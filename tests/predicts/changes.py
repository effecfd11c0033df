"""What one seed stands for in the trial of `plan`: a contended cluster, and a change to it.

Every workload of the cluster could run if it were alone, so one that cannot start after the change
is the change's doing.
"""

import random
from dataclasses import dataclass, replace

from predicts import rules
from predicts.clusters import (
    NAMESPACE,
    PRIORITIES,
    SCHEDULERS,
    TEAMS,
    Cluster,
    Gang,
    Team,
    manifest,
)
from predicts.nodes import (
    HOSTNAME,
    RACK,
    TAINT,
    UNIFORM_GPUS,
    UNIFORM_NODES,
    ZONE,
    Node,
    Pool,
)

POOL = Pool("node", UNIFORM_NODES, cpu=96, memory="1Ti", gpus=UNIFORM_GPUS)
#: These nodes' GPUs are DRA devices, where a seed gives them any.
DEVICE_POOL = Pool("dra", 3, cpu=96, memory="1Ti")
SHAPE = {"version": 2, "pools": [POOL.shape(), DEVICE_POOL.shape()]}
ZONES = ("zone-a", "zone-b")
_JOBS = 13
_SIZES = ((1, 1), (1, 1), (1, 2), (1, 2), (1, 4), (2, 1), (2, 2), (2, 4))
#: The most GPUs that a workload asks for, and so the least that a queue must be able to hold.
_LARGEST = 8
_DRA, _DRIVER, _DEVICES = "resource.k8s.io/v1", "gpu.nvidia.com", 2
AGENT = "agent"


@dataclass(frozen=True)
class Change:
    what: str
    #: Manifests.
    applied: tuple = ()
    deleted: tuple = ()
    #: A node's name, or a label.
    drained: str | None = None
    #: The workloads that it adds or replaces.
    gangs: tuple = ()


class PlanSeed:
    """Each method draws from one sequence, so a seed gives one cluster and then a change to it."""

    def __init__(self, scheduler, number):
        self.scheduler, self.number = SCHEDULERS[scheduler], number
        self._random = random.Random(f"{scheduler} {number}")
        self._choice = self._random.choice
        tainted = self._random.randrange(UNIFORM_NODES * 2)
        nodes = [
            Node(f"node-{n + 1}", POOL, ZONES[n * 2 // UNIFORM_NODES], tainted=n == tainted)
            for n in range(UNIFORM_NODES)
        ]
        others = [Node(f"dra-{n + 1}", DEVICE_POOL, ZONES[n % 2]) for n in range(DEVICE_POOL.nodes)]
        self._with_devices, self._spare = others[: self._choice((1, 2, 2))], others[-1]
        self._drainable, nodes = [*nodes, others[0]], [*nodes, *others]
        topology = scheduler == "kueue" and self._chance(0.4)
        self._draft = rules.Draft(self._random, scheduler, nodes, topology, [])
        self.cluster = self._cluster()

    def change(self, running):
        """The seeds take the sorts of change in turn. `running` names the gangs that run."""
        self._running = [g for g in self.cluster.fillers if g.name in running]
        self._draft.objects = []
        sorts = (
            *(self._submit, self._move_quota, self._delete, self._drain, self._roll_deployment),
            *(self._change_stateful_set, self._change_daemon_set, self._submit_with_volume),
            *(self._change_devices, self._taint, self._drain_rack, self._submit_special),
        )
        return sorts[self.number % len(sorts)]()

    def _chance(self, share):
        return self._random.random() < share

    def _cluster(self):
        total = UNIFORM_NODES * UNIFORM_GPUS
        first, second = sorted(self._random.sample(range(2, total - 1, 2), 2))
        teams = tuple(map(self._team, TEAMS, (first, second - first, total - second)))
        services = [
            replace(self._gang(called), form=form, pods=2, gpus=self._choice((1, 1, 2)))
            for called, form in (("serve", "deployment"), ("store", "statefulset"))
        ]
        services[0] = services[0].with_spec(nodeSelector={ZONE: self._choice(ZONES)})
        services[1] = rules.with_bound_volume(self._draft, services[1], "data", self._zones())
        gangs = [self._varied(self._gang(f"job-{index:02}")) for index in range(1, _JOBS + 1)]
        gangs += [self._claiming(self._gang(f"device-{index}"), 1) for index in (1, 2, 3)]
        if self.scheduler.name == "kai":
            gangs += [self._fraction(self._gang(f"part-{index}")) for index in (1, 2, 3)]
        self._random.shuffle(gangs)
        return Cluster(
            self.scheduler,
            SHAPE,
            nodes=tuple(self._draft.nodes),
            teams=teams,
            topology=self._draft.topology,
            objects=(*self._devices(), self._daemon_set(cpu=1), *self._draft.objects),
            fillers=(*services, *gangs),
        )

    def _team(self, name, quota):
        limit = max(_LARGEST, quota + self._choice((4, 8, 24)))
        return Team(name, quota, limit, strict=self._chance(0.3), by_topology=self._draft.topology)

    def _gang(self, name):
        pods, gpus = self._choice(_SIZES)
        return Gang(name, self._choice(TEAMS), pods, gpus, self._choice(list(PRIORITIES)))

    def _zones(self):
        """Kueue picks a topology's nodes with no regard to volumes."""
        return [self._choice(ZONES)] if self._chance(0.7) and not self._draft.topology else ZONES

    def _varied(self, gang):
        """With one rule more, or none. Each zone has two nodes or more that any pod may use."""
        match self._random.randrange(8):
            case 0:
                return gang.with_spec(tolerations=[rules.TOLERATION])
            case 1:
                return rules.with_bound_volume(self._draft, gang, gang.name, self._zones())
            case 2:
                return gang.with_spec(nodeSelector={ZONE: self._choice(ZONES)})
            case 3:
                return self._together(gang, RACK)
        return gang

    def _together(self, gang, level):
        if not self._draft.topology:
            return rules.near(gang, "podAffinity", {"app": gang.name}, level).with_template(
                metadata={"labels": {"app": gang.name}}
            )
        annotations = {"kueue.x-k8s.io/podset-required-topology": level}
        return gang.with_template(metadata={"annotations": annotations})

    def _fraction(self, gang):
        annotations = {"gpu-fraction": self._choice(("0.25", "0.5", "0.75"))}
        return replace(gang, pods=1, gpus=0).with_template(metadata={"annotations": annotations})

    def _claiming(self, gang, count):
        """Kueue admits a claim only if it is told its class, so there such a job has no queue."""
        request = {"name": "gpu", "exactly": {"deviceClassName": _DRIVER, "count": count}}
        spec = {"spec": {"devices": {"requests": [request]}}}
        template = manifest(_DRA, "ResourceClaimTemplate", gang.name, NAMESPACE, spec=spec)
        self._draft.objects.append(template)
        gang = replace(gang, pods=1, gpus=0, queued=self.scheduler.name != "kueue")
        gang = rules.requesting(gang, cpu=1).with_container(resources={"claims": [{"name": "gpu"}]})
        claims = [{"name": "gpu", "resourceClaimTemplateName": gang.name}]
        return gang.with_spec(resourceClaims=claims)

    def _devices(self):
        selector = {"cel": {"expression": f"device.driver == '{_DRIVER}'"}}
        device_class = manifest(_DRA, "DeviceClass", _DRIVER, spec={"selectors": [selector]})
        slices = (self._slice(node, n + 1) for n, node in enumerate(self._with_devices))
        return [device_class, *slices]

    def _slice(self, node, devices):
        spec = {
            "driver": _DRIVER,
            "nodeName": node.name,
            "pool": {"name": node.name, "generation": 1, "resourceSliceCount": 1},
            "devices": [
                {"name": f"gpu-{n}", "attributes": {"type": {"string": "gpu"}}}
                for n in range(min(devices, _DEVICES))
            ],
        }
        return manifest(_DRA, "ResourceSlice", f"{node.name}-gpus", spec=spec)

    def _daemon_set(self, cpu, priority=None):
        agent = rules.requesting(Gang(AGENT, "", 1, 0, None), cpu=cpu)
        spec = agent.deployment({}, priorityClassName=priority, tolerations=[rules.TOLERATION])
        spec = {key: spec["spec"][key] for key in ("selector", "template")}
        spec["template"]["spec"]["nodeSelector"] = {"gpulab.dev/fake-gpus": "true"}
        spec["updateStrategy"] = {"rollingUpdate": {"maxUnavailable": "100%"}}
        return manifest("apps/v1", "DaemonSet", AGENT, NAMESPACE, spec=spec)

    def _adding(self, what, gang):
        manifests = (*self._draft.objects, *self.scheduler.workload(gang))
        return Change(what, applied=manifests, gangs=(gang,))

    def _submit(self):
        gang = replace(self._gang("new"), priority="high")
        return self._adding(f"submit {gang.pods} x {gang.gpus} GPUs to {gang.team}", gang)

    def _move_quota(self):
        old = self._choice(self.cluster.teams)
        quota = self._choice([q for q in (0, 8, 16, 24) if q != old.quota])
        team = replace(old, quota=quota, limit=quota + self._choice((2, 8, 24)))
        what = f"give {team.name} {quota} to {team.limit} GPUs, not {old.quota} to {old.limit}"
        return Change(what, applied=(self.scheduler.queue(team),))

    def _delete(self):
        gang = self._choice(self._running)
        return Change(f"delete {gang.name}", deleted=tuple(self.scheduler.workload(gang)))

    def _drain(self):
        node = self._choice(self._drainable).name
        return Change(f"drain {node}", drained=node)

    def _drain_rack(self):
        label = f"{RACK}={self._choice(self._drainable).labels()[RACK]}"
        return Change(f"drain {label}", drained=label)

    def _service(self, name):
        return next(gang for gang in self.cluster.fillers if gang.name == name)

    def _roll_deployment(self):
        gang = self._service("serve")
        what, changed = self._choice(
            (
                ("a new image", gang.with_container(image="busybox:1.38")),
                ("more GPUs", replace(gang, gpus=self._choice((4, 5)))),
                ("no node selector", replace(gang, overlay={})),
            )
        )
        return self._adding(f"roll out serve with {what}", changed)

    def _change_stateful_set(self):
        gang = self._service("store")
        what, changed = self._choice(
            (
                ("a new image", gang.with_container(image="busybox:1.38")),
                ("more GPUs", replace(gang, gpus=self._choice((4, 5)))),
            )
        )
        return self._adding(f"roll out store with {what}", changed)

    def _change_daemon_set(self):
        cpu = self._choice((2, 8, POOL.cpu))
        priority = self._choice((None, "high"))
        return Change(
            f"give the DaemonSet {cpu} CPUs, at priority {priority}",
            applied=(self._daemon_set(cpu, priority),),
        )

    def _submit_with_volume(self):
        zone = self._choice((*ZONES, "zone-z"))
        gang = rules.with_bound_volume(self._draft, self._gang("new"), "new", [zone])
        return self._adding(f"submit {gang.pods} x {gang.gpus} GPUs with a volume in {zone}", gang)

    def _change_devices(self):
        if self._chance(0.4):
            node = self._spare
            return Change(f"give {node.name} devices", applied=(self._slice(node, _DEVICES),))
        count = self._choice((1, 1, _DEVICES + 1))
        return self._adding(f"submit a claim of {count}", self._claiming(self._gang("new"), count))

    def _taint(self):
        node = self._choice(self._drainable)
        taints = [] if node.tainted else [TAINT | {"effect": self._choice(_EFFECTS)}]
        what = f"taint {node.name} {taints[0]['effect']}" if taints else f"untaint {node.name}"
        return Change(what, applied=(manifest("v1", "Node", node.name, spec={"taints": taints}),))

    def _submit_special(self):
        gang = replace(self._gang("new"), priority="high")
        if self.scheduler.name == "kai" and self._chance(0.6):
            return self._adding("submit a fraction", self._fraction(gang))
        level = self._choice((RACK, HOSTNAME))
        what = f"submit {gang.pods} x {gang.gpus} GPUs that share one {level}"
        return self._adding(what, self._together(gang, level))


_EFFECTS = ("NoSchedule", "NoExecute")
