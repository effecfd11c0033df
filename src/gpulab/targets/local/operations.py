"""The pyinfra operations of a local lab."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from gpulab.components.component import Component
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import (
    NAMESPACE,
    NODE,
    OWNED,
    POD,
    Ref,
    annotations_of,
    deleting,
    labels,
    name,
    new,
)
from gpulab.model.documents import Obj, dig
from gpulab.model.spec import LabSpec
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.targets.local import lifecycle, programs
from gpulab.targets.local.control_plane import ETCD_DATA
from gpulab.targets.local.layout import HOST_LABEL, Layout, read_json, write_json
from gpulab.targets.local.nodes import satisfies, wanted_nodes
from gpulab.targets.local.pod import image_id, image_key
from gpulab.targets.local.saved import SavedState, save

_TO_HOST = {"scheduler.alpha.kubernetes.io/node-selector": f"{HOST_LABEL}=true"}
_SOURCES = {"image": "its images", "build": "a build", "custom": "a program of yours"}


@lab_operation
def control_plane(lab: LabSpec, plan: Obj, state: SavedState) -> Iterator[Change]:
    """A supervisor runs the programs in `plan`, and the API server answers."""
    layout = Layout(lab.folder)
    state.newborn = not (lab.folder / ETCD_DATA).exists()
    if why := lifecycle.obstacle(layout, plan):
        file = (
            state.file if state.newborn and state.file and os.access(state.file, os.R_OK) else None
        )
        origin = ", from a saved state" if file else ""
        description = f"Start Kubernetes {lab.pin('kubernetes')}{origin}: {why}"
        yield Change(description, lifecycle.start, layout, plan, file)
    else:
        unchanged("the control plane is running")


@lab_operation
def state_saved(lab: LabSpec, state: SavedState) -> Iterator[Change]:
    """The cache has the state of a new lab like this one."""
    if state.newborn and state.file and not os.access(state.file, os.R_OK):
        yield Change("Save this state, to start the next lab from", save, lab.folder, state.file)
    else:
        unchanged("there is no new state to save")


@lab_operation
def nodes(lab: LabSpec) -> Iterator[Change]:
    """The cluster has the shape's nodes, Ready and with their GPUs, and no others of ours."""
    kube = connect(lab.kubeconfig)
    found = {name(node): node for node in kube.items(NODE)}
    wanted = {name(node): node for node in wanted_nodes(lab.shape, lab.pin("kubernetes"))}
    wrong = [node for key, node in wanted.items() if not satisfies(found.get(key), node)]
    ours = kube.items(NODE, labels=OWNED, metadata_only=True)
    extra = [Ref.of(node) for node in ours if name(node) not in wanted]
    if wrong or extra:
        description = f"Make {lab.shape.nodes} workers with {lab.shape.gpus} fake GPUs"
        yield Change(description, _write_nodes, kube, wrong, set(found), extra)
    else:
        unchanged(f"{lab.shape.nodes} workers offer {lab.shape.gpus} GPUs")


def _write_nodes(kube: Kube, nodes: list[Obj], existing: set[str], extra: list[Ref]) -> None:
    def write(node: Obj) -> None:
        if name(node) in existing:
            kube.patch(Ref.of(node), {"metadata": node["metadata"]})
            kube.patch(Ref.of(node), {"status": node["status"]}, "status", strategic=True)
        else:
            kube.create(node)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, nodes))
        list(pool.map(kube.delete, extra))


@lab_operation
def host_programs(lab: LabSpec, component: Component) -> Iterator[Change]:
    """The supervisor knows which program stands for each of the component's images."""
    file, records = Layout(lab.folder).images, _records(lab, component)
    if records.items() <= (known := read_json(file)).items():
        unchanged(f"{component.name}'s images have their programs")
    else:
        sources = " and ".join(sorted({_SOURCES[record["source"]] for record in records.values()}))
        description = f"Run {component.name} {lab.pin(component.name)} from {sources}"
        yield Change(description, write_json, file, known | records)


@lab_operation
def programs_current(lab: LabSpec, component: Component) -> Iterator[Change]:
    """No pod of the component still runs another program than the one for its image."""
    kube = connect(lab.kubeconfig)
    wanted = {key: image_id(record) for key, record in _records(lab, component).items()}
    outdated = [
        Ref.of(pod)
        for pod in kube.items(POD, component.namespace)
        for status in dig(pod, "status", "containerStatuses", default=[])
        if status["imageID"] not in ("", wanted.get(image_key(status["image"]), status["imageID"]))
        and not deleting(pod)
    ]
    for ref in outdated:
        yield Change(f"Restart {ref.name}, whose program changed", kube.delete, ref)
    if not outdated:
        unchanged(f"{component.name} runs the wanted programs")


def _records(lab: LabSpec, component: Component) -> dict[str, Obj]:
    executables, tag = programs.executables(lab, component), lab.pin(component.name)
    return {
        image_key(f"{program.image}:{tag}"): {
            "component": component.name,
            "program": program.name,
            **executables[program.name].record(),
        }
        for program in component.programs
    }


@lab_operation
def host_namespace(lab: LabSpec, component: Component) -> Iterator[Change]:
    """Pods in the component's namespace run on this machine."""
    kube = connect(lab.kubeconfig)
    namespace = new(Ref(NAMESPACE, component.namespace), {HOST_LABEL: "true"})
    namespace["metadata"]["annotations"] = steering = {} if component.on_workers else _TO_HOST
    found = kube.get(Ref.of(namespace))
    if found and HOST_LABEL in labels(found) and steering.items() <= annotations_of(found).items():
        unchanged(f"{component.name} runs on this machine")
    else:
        yield Change(f"Make the namespace {component.namespace}", kube.apply, namespace)
