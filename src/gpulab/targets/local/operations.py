"""The pyinfra operations of a local lab."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import call

from gpulab.components.base import Component
from gpulab.documents import Obj, dig
from gpulab.hardware.fake_node import HOST_LABEL, HOST_NODE
from gpulab.kube.client import Kube, connect
from gpulab.kube.concurrency import concurrently
from gpulab.kube.fields import RUNTIME_CLASS
from gpulab.kube.objects import NODE, OWNED, POD, Ref, deleting, matches, name, new
from gpulab.provision.operation import Change, lab_operation, namespace_changes, unchanged
from gpulab.spec.lab import LabSpec
from gpulab.targets.local import lifecycle, programs
from gpulab.targets.local import nodes as local_nodes
from gpulab.targets.local.control_plane import ETCD_DATA
from gpulab.targets.local.etcd import SavedState, save_state
from gpulab.targets.local.host_node import image_id, image_key
from gpulab.targets.local.lifecycle import LabFiles, read_json, write_json

_TO_HOST = {"scheduler.alpha.kubernetes.io/node-selector": f"{HOST_LABEL}=true"}
_NVIDIA_RUNTIME = Ref(RUNTIME_CLASS, "nvidia")
_SOURCES = {"image": "its images", "build": "a build", "custom": "a program of yours"}


@lab_operation
def control_plane(spec: LabSpec, plan: Obj, state: SavedState) -> Iterator[Change]:
    """A supervisor runs the programs in `plan`, and the API server answers."""
    files = LabFiles(spec.folder)
    state.is_new = not (spec.folder / ETCD_DATA).exists()
    if why := lifecycle.not_ready_reason(files, plan):
        file = state.file if state.is_new and state.exists() else None
        origin = ", from a saved state" if file else ""
        description = f"Start Kubernetes {spec.pin('kubernetes')}{origin}: {why}"
        yield Change(description, lifecycle.start, files, plan, file)
    else:
        unchanged("the control plane is running")


@lab_operation
def state_saved(spec: LabSpec, state: SavedState) -> Iterator[Change]:
    """The cache has the state of a new lab like this one."""
    if state.is_new and state.file and not state.exists():
        description = "Save this state, to start the next lab from"
        yield Change(description, save_state, spec.folder, state.file, state.keeps_workers)
    else:
        unchanged("there is no new state to save")


@lab_operation
def nodes(spec: LabSpec) -> Iterator[Change]:
    """The cluster has the shape's nodes, as the shape describes them, and no others of ours."""
    kube, version = connect(spec.kubeconfig), spec.pin("kubernetes")
    found = {name(node): node for node in kube.items(NODE)}
    wanted = {node.name: node for node in spec.shape.fake_nodes()}
    writes: list[Callable[[], None]] = [
        partial(local_nodes.write, kube, found.get(key), node, version)
        for key, node in wanted.items()
        if not local_nodes.is_up_to_date(found.get(key), node)
    ]
    host = found.pop(HOST_NODE, None)
    if not local_nodes.host_is_up_to_date(host):
        writes.insert(0, partial(local_nodes.write_host, kube, host, version))
    extra = {key for key, node in found.items() if key not in wanted and matches(node, OWNED)}
    if writes or extra:
        description = f"Make {spec.shape.nodes} workers with {spec.shape.gpus} fake GPUs"
        yield Change(description, _write_nodes, kube, writes, extra)
    else:
        unchanged(f"{spec.shape.nodes} workers offer {spec.shape.gpus} GPUs")


def _write_nodes(kube: Kube, writes: list[Callable[[], None]], extra: set[str]) -> None:
    concurrently(call, writes)
    if extra:
        concurrently(kube.delete, [Ref(NODE, node) for node in extra])
        # Kubernetes would collect these too, but they would hold their quota for a minute first.
        stranded = [pod for pod in kube.items(POD) if pod["spec"].get("nodeName") in extra]
        concurrently(partial(kube.delete, grace=0), list(map(Ref.of, stranded)))


@lab_operation
def runtime_class(spec: LabSpec) -> Iterator[Change]:
    """Pods can name the RuntimeClass that the GPU Operator gives a cluster with real GPUs."""
    kube = connect(spec.kubeconfig)
    if kube.get(_NVIDIA_RUNTIME):
        unchanged(f"the RuntimeClass {_NVIDIA_RUNTIME.name} exists")
    else:
        wanted = new(_NVIDIA_RUNTIME, handler=_NVIDIA_RUNTIME.name)
        yield Change(f"Make the RuntimeClass {_NVIDIA_RUNTIME.name}", kube.create, wanted)


@lab_operation
def host_programs(spec: LabSpec, component: Component) -> Iterator[Change]:
    """The supervisor knows which program stands for each of the component's images."""
    file, records = LabFiles(spec.folder).images, _records(spec, component)
    known = read_json(file)
    if records.items() <= known.items():
        unchanged(f"{component.name}'s images have their programs")
    else:
        sources = " and ".join(sorted({_SOURCES[record["source"]] for record in records.values()}))
        description = f"Run {component.name} {spec.pin(component.name)} from {sources}"
        yield Change(description, write_json, file, known | records)


@lab_operation
def programs_current(spec: LabSpec, component: Component) -> Iterator[Change]:
    """No pod of the component still runs another program than the one for its image."""
    kube = connect(spec.kubeconfig)
    wanted = {key: image_id(record) for key, record in _records(spec, component).items()}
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


def _records(spec: LabSpec, component: Component) -> dict[str, Obj]:
    executables, tag = programs.executables(spec, component), spec.pin(component.name)
    return {
        image_key(f"{program.image}:{tag}"): {
            "component": component.name,
            "program": program.name,
            **executables[program.name].record(),
        }
        for program in component.programs
    }


@lab_operation
def host_namespace(spec: LabSpec, component: Component) -> Iterator[Change]:
    """Pods in the component's namespace run on this machine."""
    kube, namespace = connect(spec.kubeconfig), component.namespace
    labels, annotations = {HOST_LABEL: "true"}, {} if component.on_workers else _TO_HOST
    description = f"Make the namespace {namespace}"
    yield from namespace_changes(kube, namespace, labels, annotations, description)
