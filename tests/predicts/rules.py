"""The rules that a waiting workload can draw, each in a form that can be met and one that cannot.

A rule takes the `Draft` of the cluster, a gang, and which form to take. It returns the changed
gang, and adds to the draft the objects that the gang needs. Rules combine, so `met` is only an
aim: whether a gang can start is for the real controllers to say.
"""

import random
from dataclasses import dataclass, field, replace

from predicts.clusters import NAMESPACE, manifest
from predicts.nodes import A100, CPU, GPU_POOLS, HOSTNAME, PRODUCT, RACK, TAINT, ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TOLERATION = {"key": TAINT["key"], "operator": "Exists"}
#: Namespaces with a LimitRange, with a ResourceQuota, and with both.
LIMITED, BUDGETED, LIMITED_AND_BUDGETED = "limited", "budgeted", "limited-budgeted"
MOST_CPUS_IN_RANGE, GPUS_IN_BUDGET = 16, 6
#: Some fillers hold this port, and some have this label.
HELD_PORT, NOISY = 8000, {"role": "noisy"}
#: Services that never end: one on a GPU node, and one on the node that has none.
GPU_ANCHOR, CPU_ANCHOR = "cache", "registry"
#: A priority class that equals the usual one, and never preempts.
PATIENT = "patient"
#: Queues for one rule each.
SMALL, PAUSED, PARENT, FENCED, FENCED_OUT = "small", "paused", "org", "fenced", "fenced-out"
SMALL_LIMIT = 3
#: Volcano takes no job for a queue with children, so this queue gets its child afterwards.
LATE_PARENT = "division"


@dataclass
class Draft:
    """The cluster that is being generated."""

    random: random.Random
    scheduler: str
    nodes: list
    topology: bool
    #: The nodes that a rollout's old pod may still take.
    rollout_nodes: list
    objects: list = field(default_factory=list)

    def gpu_node(self, **attributes):
        """A random GPU node, with these attributes if there is one."""
        nodes = [node for node in self.nodes if node.pool.gpus]
        wanted = [node for node in nodes if attributes.items() <= vars(node).items()]
        return self.random.choice(wanted or nodes)

    def open_node(self):
        return self.gpu_node(tainted=False, cordoned=False)


def requesting(gang, **amounts):
    return gang.with_container(resources={"requests": amounts})


def holding_port(gang, port):
    return gang.with_container(ports=[{"containerPort": port, "hostPort": port}])


def near(gang, kind, labels, key):
    term = {"labelSelector": {"matchLabels": labels}, "namespaceSelector": {}, "topologyKey": key}
    return gang.with_spec(affinity={kind: {REQUIRED: [term]}})


def _mounting(gang, claim):
    volume = {"name": claim, "persistentVolumeClaim": {"claimName": claim}}
    mount = {"name": claim, "mountPath": f"/{claim}"}
    return gang.with_spec(volumes=[volume]).with_container(volumeMounts=[mount])


def _node_terms(key, operator, *values):
    expression = {"key": key, "operator": operator, "values": list(values)}
    return {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}


def _claim(name, gang, storage_class="", **spec):
    spec |= {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    spec["storageClassName"] = storage_class
    return manifest("v1", "PersistentVolumeClaim", name, gang.namespace, spec=spec)


def _volume(name, zones, storage_class="", **spec):
    spec |= {"accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Gi"}}
    spec |= {"storageClassName": storage_class, "local": {"path": f"/volumes/{name}"}}
    spec["nodeAffinity"] = {"required": _node_terms(ZONE, "In", *zones)}
    return manifest("v1", "PersistentVolume", name, spec=spec)


def with_bound_volume(draft, gang, name, zones):
    reference = {"namespace": gang.namespace, "name": name}
    draft.objects += [_volume(name, zones, claimRef=reference), _claim(name, gang)]
    return _mounting(gang, name)


def rollout(draft, gang, met):
    """The old pod has a whole node. In the form that cannot be met, the new pod needs that node."""
    node = draft.rollout_nodes.pop()
    gang = replace(gang, form="deployment", pods=1, gpus=node.pool.gpus)
    pinned = gang.with_spec(nodeSelector=node.selector(), tolerations=[TOLERATION])
    updated = gang if met else pinned
    return replace(updated.with_container(image="busybox:1.38"), previous=pinned)


def group(draft, gang, met):
    return replace(gang, form="group", pods=max(gang.pods, 2), absent_pods=int(not met))


def limit_range(draft, gang, met):
    cpus = MOST_CPUS_IN_RANGE + (0 if met else 4)
    gang = requesting(gang, cpu=2).with_container(resources={"limits": {"cpu": cpus}})
    return replace(gang, namespace=LIMITED)


def resource_quota(draft, gang, met):
    pods, gpus = draft.random.choice(((1, 4), (2, 2), (3, 2)) if met else ((1, 8), (2, 4), (4, 2)))
    namespace = BUDGETED if gang.namespace == NAMESPACE else LIMITED_AND_BUDGETED
    return replace(gang, namespace=namespace, pods=pods, gpus=gpus)


def pod_size(draft, gang, met):
    return replace(gang, pods=1, gpus=A100.gpus + (0 if met else draft.random.choice((1, 8))))


def gang_size(draft, gang, met):
    """The nodes have 28 GPUs, but room for only 7 pods of 3 GPUs, or 2 of 5."""
    pods, gpus = draft.random.choice(((3, 4), (4, 2), (5, 2)) if met else ((8, 3), (8, 4), (3, 5)))
    return replace(gang, pods=pods, gpus=gpus)


def no_gpus(draft, gang, met):
    return requesting(replace(gang, pods=1, gpus=0), cpu=CPU.cpu + (-16 if met else 4))


def resources_together(draft, gang, met):
    fitting = ((4, 40, "200Gi"), (6, 20, "400Gi"))
    unfitting = ((6, 40, "64Gi"), (1, 64, "64Gi"), (2, 40, "400Gi"))
    gpus, cpus, memory = draft.random.choice(fitting if met else unfitting)
    return requesting(replace(gang, pods=1, gpus=gpus), cpu=cpus, memory=memory)


def partial_admission(draft, gang, met):
    return replace(gang, team=SMALL, pods=6, gpus=1, fewest_pods=SMALL_LIMIT + (-1 if met else 2))


def queue_size(draft, gang, met):
    return replace(gang, team=SMALL, pods=1, gpus=SMALL_LIMIT + int(not met))


def stopped_queue(draft, gang, met):
    return gang if met else replace(gang, team=PAUSED)


def parent_queue(draft, gang, met):
    """The queue red is a child, which its parent bounds."""
    parent = LATE_PARENT if draft.scheduler == "volcano" and gang.form == "job" else PARENT
    return replace(gang, team="red" if met else parent)


def node_group(draft, gang, met):
    return replace(gang, team=FENCED if met else FENCED_OUT)


def topology(draft, gang, met):
    pods, gpus, level = (2, 2, RACK) if met else (3, 3, HOSTNAME)
    annotations = {"kueue.x-k8s.io/podset-required-topology": level}
    return replace(gang, pods=pods, gpus=gpus).with_template(metadata={"annotations": annotations})


def node_selector(draft, gang, met):
    node = draft.open_node()
    fitting = (node.pool.selector(), {ZONE: node.zone}, node.selector())
    unfitting = ({PRODUCT: "NVIDIA-B200"}, CPU.selector(), {"example.com/fabric": "fast"})
    return gang.with_spec(nodeSelector=draft.random.choice(fitting if met else unfitting))


def node_affinity(draft, gang, met):
    node, products = draft.open_node(), [pool.product for pool in GPU_POOLS]
    fitting = ((PRODUCT, "In", node.pool.product), (HOSTNAME, "NotIn", node.name))
    unfitting = ((PRODUCT, "NotIn", *products), (ZONE, "In", "zone-z"))
    terms = _node_terms(*draft.random.choice(fitting if met else unfitting))
    return gang.with_spec(affinity={"nodeAffinity": {REQUIRED: terms}})


def taint(draft, gang, met):
    if met:
        node = draft.gpu_node(tainted=True)
        return gang.with_spec(nodeSelector=node.selector(), tolerations=[TOLERATION])
    node = draft.random.choice([node for node in draft.nodes if node.tainted or node.cordoned])
    return gang.with_spec(nodeSelector=node.selector())


def priority_class(draft, gang, met):
    if met:
        return gang.with_spec(priorityClassName=PATIENT)
    absent = f"{gang.name}-priority"
    forms = [replace(gang, priority=absent)]
    if draft.scheduler == "kueue":
        of_pods = gang.with_spec(priorityClassName=absent)
        forms += [of_pods, replace(of_pods, priority=None)]
    return draft.random.choice(forms)


def runtime_class(draft, gang, met):
    name = f"{gang.name}-runtime"
    draft.objects += [manifest("node.k8s.io/v1", "RuntimeClass", name, handler="runc")] * met
    return gang.with_spec(runtimeClassName=name)


def runtime_class_selector(draft, gang, met):
    name = f"{gang.name}-sandbox"
    selector = {ZONE: draft.open_node().zone} if met else {"example.com/sandbox": "true"}
    fields = {"handler": "runc", "scheduling": {"nodeSelector": selector}}
    draft.objects.append(manifest("node.k8s.io/v1", "RuntimeClass", name, **fields))
    return gang.with_spec(runtimeClassName=name)


def service_account(draft, gang, met):
    name = f"{gang.name}-account"
    draft.objects += [manifest("v1", "ServiceAccount", name, gang.namespace)] * met
    return gang.with_spec(serviceAccountName=name)


def claim(draft, gang, met):
    name, zones = f"{gang.name}-data", sorted({node.zone for node in draft.nodes})
    return with_bound_volume(draft, gang, name, zones) if met else _mounting(gang, name)


def volume_zone(draft, gang, met):
    node = draft.open_node() if met else next(node for node in draft.nodes if node.pool == CPU)
    return with_bound_volume(draft, gang, f"{gang.name}-zonal", [node.zone])


def unbound_claim(draft, gang, met):
    """Nothing provisions volumes, so only a claim that has one waiting for it can be bound."""
    name = f"{gang.name}-scratch"
    mode = "Immediate" if not met and draft.random.random() < 0.5 else "WaitForFirstConsumer"
    fields = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": mode}
    draft.objects += [
        manifest("storage.k8s.io/v1", "StorageClass", name, **fields),
        *[_volume(name, [draft.open_node().zone], name)] * met,
        _claim(name, gang, name),
    ]
    return _mounting(gang, name)


def host_port(draft, gang, met):
    if met:
        return holding_port(replace(gang, gpus=min(gang.gpus, 1)), HELD_PORT)
    port = draft.random.choice((HELD_PORT, HELD_PORT + 1))
    return holding_port(replace(gang, pods=len(draft.nodes), gpus=1), port)


def pod_affinity(draft, gang, met):
    fitting = ((GPU_ANCHOR, ZONE), (GPU_ANCHOR, HOSTNAME))
    unfitting = (("nothing", ZONE), (CPU_ANCHOR, HOSTNAME))
    app, key = draft.random.choice(fitting if met else unfitting)
    return near(gang, "podAffinity", {"app": app}, key)


def anti_affinity_to_filler(draft, gang, met):
    """Every filler ends, so this rule can always be met."""
    return near(gang, "podAntiAffinity", NOISY, draft.random.choice((HOSTNAME, ZONE)))


def anti_affinity_to_itself(draft, gang, met):
    fitting, unfitting = ((3, HOSTNAME), (2, ZONE)), ((len(draft.nodes), HOSTNAME), (3, ZONE))
    pods, key = draft.random.choice(fitting if met else unfitting)
    return near(replace(gang, pods=pods, gpus=1), "podAntiAffinity", {"app": gang.name}, key)


def spread(draft, gang, met):
    """The zone with no GPU counts as an empty one, unless the pods' selector leaves it out."""
    constraint = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": gang.name}},
    }
    gang = replace(gang, pods=2 if met else 4, gpus=1)
    return gang.with_spec(topologySpreadConstraints=[constraint])


#: The rules of a pod's own fields, which leave a gang's form, size, queue and namespace alone.
_OF_PODS = (
    node_selector,
    node_affinity,
    taint,
    priority_class,
    runtime_class,
    runtime_class_selector,
    service_account,
    claim,
    volume_zone,
    unbound_claim,
    pod_affinity,
    anti_affinity_to_filler,
)
#: In the order in which they are applied: a namespace is chosen before any object is put in it.
RULES = (
    rollout,
    limit_range,
    resource_quota,
    pod_size,
    gang_size,
    no_gpus,
    resources_together,
    host_port,
    anti_affinity_to_itself,
    spread,
    topology,
    partial_admission,
    queue_size,
    group,
    stopped_queue,
    parent_queue,
    node_group,
    *_OF_PODS,
)
_SCHEDULERS_OF = {
    group: ("kueue", "kai", "volcano"),
    queue_size: ("kueue", "kai", "volcano"),
    stopped_queue: ("kueue", "volcano"),
    parent_queue: ("kai", "volcano"),
    partial_admission: ("kueue",),
    topology: ("kueue",),
    node_group: ("volcano",),
}
#: The rules that say little unless they stop a workload.
_OFTEN_UNMET = (rollout, group, queue_size, stopped_queue, parent_queue, resource_quota)
#: The rules that few clusters offer are drawn more often where they are offered.
_WEIGHTS = {topology: 3, partial_admission: 2, node_group: 2}
_SPREAD_SHARE = 0.03


def with_random_rules(draft, gang):
    """The gang with up to three rules."""
    offered = [
        rule
        for rule in RULES
        if draft.scheduler in _SCHEDULERS_OF.get(rule, [draft.scheduler])
        and rule is not spread
        and (rule is not topology or draft.topology)
        and (rule is not rollout or draft.rollout_nodes)
    ]
    (count,) = draft.random.choices(range(4), weights=(2, 8, 6, 4))
    weights = [_WEIGHTS.get(rule, 1) for rule in offered]
    drawn = list(dict.fromkeys(draft.random.sample(offered, count, counts=weights)))
    if draft.random.random() < _SPREAD_SHARE:
        drawn = [spread, *drawn[:2]]
    if rollout in drawn:
        drawn = [rollout, *(rule for rule in drawn if rule in _OF_PODS)]
    for rule in sorted(drawn, key=RULES.index):
        # One job in a queue with children stops Volcano from placing any job at all.
        halts_cluster = rule is parent_queue and draft.scheduler == "volcano"
        unmet_share = 0.5 if rule in _OFTEN_UNMET and not halts_cluster else 0.2
        met = rule is anti_affinity_to_filler or draft.random.random() >= unmet_share
        said = f"{rule.__name__.replace('_', '-')} ({'satisfiable' if met else 'unsatisfiable'})"
        gang = replace(rule(draft, gang, met), rules=(*gang.rules, said))
    return gang
