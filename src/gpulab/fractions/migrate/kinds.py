"""Where each kind of workload keeps the annotations and the containers of its pods."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpulab.fractions.migrate.tree import TreeEntry, TreeNode

Keys = tuple[str | int, ...]


def dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))


@dataclass(frozen=True)
class Place:
    """A node and its path. Aliases can give one node several places."""

    node: TreeNode
    keys: Keys = ()
    entry: TreeEntry | None = None

    @property
    def start(self) -> int:
        """The offset of its key, if it has one."""
        return self.entry.start if self.entry else self.node.start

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
class KindLayout:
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


#: A pod that an operator builds from fields of its own.
_OPERATOR_POD = KindLayout("", annotations="annotations", spec="", operator_names=True)


def _at(*paths: str) -> tuple[KindLayout, ...]:
    return tuple(map(KindLayout, paths))


def _ray(cluster: str) -> tuple[KindLayout, ...]:
    return _at(f"{cluster}.headGroupSpec.template", f"{cluster}.workerGroupSpecs.*.template")


def _kserve(part: str) -> KindLayout:
    # `*` finds `model`, and the older `pytorch`, `triton` and the like.
    return replace(_OPERATOR_POD, templates=part, unlisted=("*",), main="kserve-container")


_NOTEBOOK = (
    "a Notebook has no pod metadata, so the limit stands beside the request on the Notebook; "
    "check that its controller copies the annotation to the pod"
)

LAYOUTS: dict[str, tuple[KindLayout, ...]] = {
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
    "Notebook": (KindLayout("", spec="spec.template.spec", caution=_NOTEBOOK),),
    "RayCluster": _ray("spec"),
    "RayJob": _ray("spec.rayClusterSpec"),
    "RayService": _ray("spec.rayClusterConfig"),
    "Service": (KindLayout("spec.template", operator_names=True),),  # Knative's
    "InferenceService": (_kserve("spec.predictor"), _kserve("spec.transformer")),
    "NIMService": (replace(_OPERATOR_POD, templates="spec", unlisted=("",)),),
    "DynamoGraphDeployment": (
        replace(
            _OPERATOR_POD,
            templates="spec.services.*",
            spec="extraPodSpec",
            unlisted=("extraPodSpec.mainContainer",),
        ),
        KindLayout("spec.components.*.podTemplate", main="main"),
    ),
    "SeldonDeployment": _at("spec.predictors.*.componentSpecs.*"),
    "PodCliqueSet": (KindLayout("spec.template.cliques.*", "annotations", spec="podSpec"),),
}


@dataclass(frozen=True)
class Object:
    kind: str
    place: Place

    @property
    def name(self) -> str | None:
        return self.place.text("metadata.name") or self.place.text("metadata.generateName") or None

    def __str__(self) -> str:
        return f"{self.kind} '{name}'" if (name := self.name) else self.kind


@dataclass(frozen=True)
class PodContainer:
    #: None where the manifest does not say.
    name: str | None
    place: Place
    init: bool = False


@dataclass(frozen=True)
class Template:
    owner: Object
    layout: KindLayout
    place: Place
    annotations: Place | None
    containers: list[PodContainer]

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
            unlisted = [place for path in layout.unlisted for place in template.find(path)]
            containers = [PodContainer(None, place) for place in unlisted if _is_container(place)]
            for group in ("containers", "initContainers"):
                containers += (
                    PodContainer(place.text("name") or None, place, init=group == "initContainers")
                    for place in template.find(f"{layout.spec}.{group}.*")
                )
            annotations = next(iter(template.find(layout.annotations)), None)
            yield Template(owner, layout, template, annotations, containers)


def _is_container(place: Place) -> bool:
    return any(map(place.get, ("env", "image", "modelFormat", "storageUri")))
