"""Where each kind of workload keeps the annotations and the containers of its pods."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gpulab.fractions.migrate.tree import Entry, Node

Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Place:
    """A node and the way to it. Aliases can give one node several places."""

    node: Node
    keys: Keys = ()
    entry: Entry | None = None

    def find(self, path: str) -> list[Place]:
        """The places at a dotted path, in which `*` stands for every member."""
        places = [self]
        for step in filter(None, path.split(".")):
            places = [child for place in places for child in place._step(step)]
        return places

    def _step(self, step: str) -> list[Place]:
        if step != "*":
            return [child] if (child := self.get(step)) else []
        keys, entries = self.node.keys, self.node.entries or ()
        members = enumerate(entries) if keys is None else keys.items()
        return [Place(entry.value, (*self.keys, key), entry) for key, entry in members]

    def get(self, key: str) -> Place | None:
        entry = self.node.keys.get(key) if self.node.keys else None
        return Place(entry.value, (*self.keys, key), entry) if entry else None

    def text(self, path: str) -> str | None:
        return next((place.node.text for place in self.find(path)), None)


@dataclass(frozen=True)
class Layout:
    """The path to a kind's pod templates, and the paths inside each."""

    templates: str
    annotations: str = "metadata.annotations"
    spec: str = "spec"
    #: Where the operator's own container is described, outside the list of containers.
    unlisted: tuple[str, ...] = ()
    #: The container that gets the fraction by default, if that is not simply the first.
    main: str | None = None
    #: Whether the operator names a container that the manifest leaves unnamed.
    operator_names: bool = False
    caution: str | None = None


def _at(*paths: str) -> tuple[Layout, ...]:
    return tuple(map(Layout, paths))


def _ray(cluster: str) -> tuple[Layout, ...]:
    return _at(f"{cluster}.headGroupSpec.template", f"{cluster}.workerGroupSpecs.*.template")


def _kserve(part: str) -> Layout:
    # `*` finds `model`, and the older `pytorch`, `triton` and the like.
    return Layout(part, "annotations", "", ("*",), "kserve-container", operator_names=True)


_NOTEBOOK = (
    "a Notebook has no pod metadata, so the limit stands beside the request on the Notebook; "
    "check that its controller copies the annotation to the pod"
)

LAYOUTS: dict[str, tuple[Layout, ...]] = {
    "Pod": _at(""),
    "PodTemplate": _at("template"),
    "Deployment": _at("spec.template"),
    "StatefulSet": _at("spec.template"),
    "ReplicaSet": _at("spec.template"),
    "DaemonSet": _at("spec.template"),
    "ReplicationController": _at("spec.template"),
    "Job": _at("spec.template", "spec.tasks.*.template"),  # the second is Volcano's
    "CronJob": _at("spec.jobTemplate.spec.template"),
    "JobSet": _at("spec.replicatedJobs.*.template.spec.template"),
    "LeaderWorkerSet": _at(
        "spec.leaderWorkerTemplate.leaderTemplate", "spec.leaderWorkerTemplate.workerTemplate"
    ),
    "PyTorchJob": _at("spec.pytorchReplicaSpecs.*.template"),
    "MPIJob": _at("spec.mpiReplicaSpecs.*.template"),
    "TFJob": _at("spec.tfReplicaSpecs.*.template"),
    "XGBoostJob": _at("spec.xgbReplicaSpecs.*.template"),
    "JAXJob": _at("spec.jaxReplicaSpecs.*.template"),
    "Notebook": (Layout("", spec="spec.template.spec", caution=_NOTEBOOK),),
    "RayCluster": _ray("spec"),
    "RayJob": _ray("spec.rayClusterSpec"),
    "RayService": _ray("spec.rayClusterConfig"),
    "Service": (Layout("spec.template", operator_names=True),),  # Knative's
    "InferenceService": (_kserve("spec.predictor"), _kserve("spec.transformer")),
    "NIMService": (Layout("spec", "annotations", "", ("",), operator_names=True),),
    "DynamoGraphDeployment": (
        Layout(
            "spec.services.*",
            "annotations",
            "extraPodSpec",
            ("extraPodSpec.mainContainer",),
            operator_names=True,
        ),
        Layout("spec.components.*.podTemplate", main="main"),
    ),
    "SeldonDeployment": _at("spec.predictors.*.componentSpecs.*"),
    "PodCliqueSet": (Layout("spec.template.cliques.*", "annotations", "podSpec"),),
}


@dataclass(frozen=True)
class Object:
    kind: str
    place: Place

    def __str__(self) -> str:
        name = self.place.text("metadata.name") or self.place.text("metadata.generateName")
        return f"{self.kind} '{name}'" if name else self.kind


@dataclass(frozen=True)
class Container:
    #: None where the manifest does not say.
    name: str | None
    place: Place
    init: bool = False


@dataclass(frozen=True)
class Template:
    owner: Object
    layout: Layout
    annotations: Place | None
    containers: list[Container]

    def annotation(self, key: str) -> Place | None:
        return self.annotations.get(key) if self.annotations else None


def objects(place: Place, implied: str = "") -> Iterator[Object]:
    """The objects of a document, out of any `List`, `PodList` or bare array around them."""
    kind = place.text("kind") or implied
    if place.node.keys is None:
        for item in place.find("*"):
            yield from objects(item, implied)
    elif kind.endswith("List") and (items := place.get("items")):
        yield from objects(items, kind.removesuffix("List"))
    else:
        yield Object(kind, place)


def templates(owner: Object) -> Iterator[Template]:
    for layout in LAYOUTS.get(owner.kind, ()):
        for template in owner.place.find(layout.templates):
            unlisted = [each for path in layout.unlisted for each in template.find(path)]
            containers = [Container(None, each) for each in unlisted if _is_container(each)]
            for group in ("containers", "initContainers"):
                containers += (
                    Container(each.text("name") or None, each, init=group == "initContainers")
                    for each in template.find(f"{layout.spec}.{group}.*")
                )
            annotations = next(iter(template.find(layout.annotations)), None)
            yield Template(owner, layout, annotations, containers)


def _is_container(place: Place) -> bool:
    return any(map(place.get, ("env", "image", "modelFormat", "storageUri")))
