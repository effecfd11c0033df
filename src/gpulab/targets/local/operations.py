"""The pyinfra operations of a local lab."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from gpulab.components.component import Component
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import NAMESPACE, NODE, OWNED, Ref, annotations_of, labels, name, new
from gpulab.model.documents import Obj
from gpulab.model.spec import LabSpec
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.targets.local import lifecycle
from gpulab.targets.local.layout import HOST_LABEL, Layout, read_json, write_json
from gpulab.targets.local.nodes import satisfies, wanted_nodes
from gpulab.targets.local.pod import image_key

_TO_HOST = {"scheduler.alpha.kubernetes.io/node-selector": f"{HOST_LABEL}=true"}


@lab_operation
def control_plane(lab: LabSpec, plan: Obj) -> Iterator[Change]:
    """A supervisor runs the programs in `plan`, and the API server answers."""
    layout = Layout(lab.folder)
    if why := lifecycle.obstacle(layout, plan):
        description = f"Start Kubernetes {lab.pin('kubernetes')}: {why}"
        yield Change(description, lifecycle.start, layout, plan)
    else:
        unchanged("the control plane is running")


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
    """Pods in the component's namespace run on this machine, as the pinned programs."""
    kube, layout = connect(lab.kubeconfig), Layout(lab.folder)
    entry = component.source.entry(lab)
    images = {
        image_key(image): {
            "component": component.name,
            "program": program.name,
            "path": str(entry.program(program.name)),
        }
        for program, image in zip(component.programs, component.images(lab), strict=True)
    }
    namespace = new(Ref(NAMESPACE, component.namespace), {HOST_LABEL: "true"})
    namespace["metadata"]["annotations"] = steering = {} if component.on_workers else _TO_HOST

    def write() -> None:
        write_json(layout.images, read_json(layout.images) | images)
        kube.apply(namespace)

    found = kube.get(Ref.of(namespace))
    steered = (
        found and HOST_LABEL in labels(found) and steering.items() <= annotations_of(found).items()
    )
    if steered and images.items() <= read_json(layout.images).items():
        unchanged(f"{component.name} runs on this machine")
    else:
        yield Change(f"Run {entry} as host processes", write)
