"""The nodes and queues that are tried: those of one scheduler, made smaller if there are many."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

import yaml

from gpulab.capture.model import Capture
from gpulab.check.inputs import Inputs, Sources, labels_in_a_lab
from gpulab.components.rules import Promise, gpu_nodes
from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj, dig
from gpulab.hardware import gpus
from gpulab.hardware.fake_node import FakeNode, Taint, taints_of
from gpulab.hardware.labels import FAKE_GPUS, LEVELS, POOL, PRODUCT
from gpulab.hardware.pools import Pool, PoolShape
from gpulab.kube.objects import NAMESPACE, NODE, OWNED, Kind, Ref, labels, name, namespace
from gpulab.observe.snapshot import Snapshot
from gpulab.plan.copy import copy_spec_for
from gpulab.replay.setups import creation_order
from gpulab.runner.needs import divided
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.values import merge
from gpulab.support.errors import InputError

#: A cluster with more GPU nodes is tried with a part of each pool, and as much of each quota.
MOST_NODES = 48
_SET_BY_A_POOL = (POOL, FAKE_GPUS, PRODUCT, LEVELS["node"], *OWNED)


@dataclass(frozen=True)
class Model:
    scheduler: Scheduler
    #: With the scheduler's version. Its nodes and values are those below.
    spec: LabSpec
    values: Obj
    shape: PoolShape
    nodes: Sequence[FakeNode]
    #: The queues and all that they name, in the order in which they can be made.
    objects: Sequence[Obj]
    #: Those of `objects` that the user's manifests do not have. None if a scenario cannot apply
    #: these manifests as they are.
    beside_manifests: Sequence[Obj] | None
    promises: Sequence[Promise]
    #: What its nodes and quotas were divided by.
    divisor: int
    #: How it differs from the cluster in a way that may change a decision.
    gaps: Sequence[str]

    def selected(self, selector: Mapping[str, str]) -> list[FakeNode]:
        return [n for n in self.nodes if selector.items() <= labels_in_a_lab(n).items()]

    @property
    def queues(self) -> list[str]:
        return list(dict.fromkeys(promise.queue for promise in self.promises))


def model_of(scheduler: Scheduler, given: Sources, inputs: Inputs, base: LabSpec) -> Model:
    """`base` has the user's pins and values, and says where programs come from."""
    cluster, spec, gaps = inputs.cluster, replace(base, components=(scheduler.name,)), list[str]()
    if isinstance(given.base, Capture):
        copy_spec = copy_spec_for(given.base, spec, workloads=False)
        spec, gaps = copy_spec.spec, [f"{gap.what}: {gap.why}" for gap in copy_spec.gaps]
    stored = [
        obj
        for kind in scheduler.cluster_fields.keys() & set(scheduler.kinds)
        for obj in cluster.objects.all(kind)
        if not namespace(obj) and Ref.of(obj) not in scheduler.self_created()
    ]
    with_gpus = gpu_nodes(cluster.objects)
    nodes = [n for n in cluster.objects.all(NODE) if name(n) in with_gpus and _is_in_service(n)]
    if not nodes:
        raise InputError("no node with whole GPUs is in service, so there is nothing to try")
    divisor = ceil(len(nodes) / MOST_NODES)
    objects = creation_order(scheduler, [_manifest(obj, divisor) for obj in stored])
    shape = PoolShape("shape", _pools(nodes, json.dumps([objects, scheduler.node_labels]), divisor))
    own = Snapshot.of(objects)
    promises = scheduler.promises(replace(cluster, objects=own))
    layers = (
        scheduler.values_for_objects(cluster.objects),
        *spec.choices.values.get(scheduler.name, ()),
    )
    from_files = {Ref.of(obj) for obj in stored if id(obj) in inputs.documents}
    model = Model(
        scheduler,
        replace(
            spec, components=(scheduler.name,), shape=shape, choices=_only(spec, scheduler, shape)
        ),
        merge({}, *layers),
        shape,
        shape.fake_nodes(),
        objects,
        [obj for obj in objects if Ref.of(obj) not in from_files]
        if divisor == 1 and from_files and _are_only_queues(given, scheduler)
        else None,
        (),
        divisor,
        gaps,
    )
    return replace(model, promises=[each for each in promises if model.selected(each.selector)])


def _only(spec: LabSpec, scheduler: Scheduler, shape: PoolShape) -> Choices:
    pins = {key: pin for key, pin in spec.choices.pins.items() if key == scheduler.name}
    return Choices(shape, pins=pins)


def _is_in_service(node: Obj) -> bool:
    is_from_a_shape = not dig(node, "status", "conditions")
    return is_from_a_shape or not gpus.why_unschedulable({"spec": {}} | node)


def _manifest(obj: Obj, divisor: int) -> Obj:
    kept = {key: value for key, value in obj.items() if key != "status"}
    reduced: Obj = divided(kept, divisor, rounding=True)
    return reduced | {"metadata": {"name": name(obj)}}


def _are_only_queues(given: Sources, scheduler: Scheduler) -> bool:
    """A scenario never touches an object that it did not make, and brings its own jobs."""
    kinds = {str(kind) for kind in (NAMESPACE, *scheduler.cluster_fields.keys() & scheduler.kinds)}
    there = {
        (str(ref.kind), ref.name) for ref in (*scheduler.self_created(), Ref(NAMESPACE, "default"))
    }
    named = ((str(Kind.of(d.body)), dig(d.body, "metadata", "name")) for d in given.applied)
    return all(kind in kinds and (kind, called) not in there for kind, called in named)


def _pools(nodes: Sequence[Obj], queues: str, divisor: int) -> tuple[Pool, ...]:
    """Nodes that no queue can tell apart become one pool. `queues` is their text."""
    alike = defaultdict[str, list[Obj]](list)
    for node in nodes:
        alike[json.dumps(_pool_fields(node, queues), sort_keys=True)].append(node)
    pools: dict[str, Pool] = {}
    for number, members in enumerate(alike.values(), 1):
        own = labels(members[0]).get(POOL)
        called = own if own and own not in pools else f"{own or 'pool'}-{number}"
        fields = _pool_fields(members[0], queues)
        racks, blocks = (
            len({labels(n).get(LEVELS[at]) for n in members}) for at in ("rack", "block")
        )
        pools[called] = Pool(
            called,
            ceil(len(members) / divisor),
            nodes_per_rack=ceil(len(members) / racks),
            racks_per_block=ceil(racks / blocks),
            taints=tuple(Taint(**taint) for taint in fields.pop("taints")),
            **{key: value for key, value in fields.items() if key != "pool"},
        )
    return tuple(pools.values())


def _pool_fields(node: Obj, queues: str) -> Obj:
    def is_read(key: str) -> bool:
        # A topology names a pool's own racks as a value, and a flavor names a label as a key.
        is_own_level = key in LEVELS.values()
        return f'"{key}"{":" * is_own_level}' in queues

    found, amounts = labels(node), node["status"]["allocatable"]
    return {
        "pool": found.get(POOL),
        "gpus": gpus.allocatable(node),
        "product": found.get(PRODUCT),
        "cpu": amounts.get("cpu"),
        "memory": amounts.get("memory"),
        "labels": {k: v for k, v in found.items() if k not in _SET_BY_A_POOL and is_read(k)},
        "taints": [taint.manifest() for taint in taints_of(node) if not taint.follows_state],
    }


def write_yaml(path: Path, *documents: Obj) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Through JSON, so that no object is written as an alias of another.
    path.write_text(yaml.safe_dump_all(json.loads(json.dumps(documents)), sort_keys=False))
    return path
