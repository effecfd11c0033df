"""Where each kind of workload keeps the annotations and the containers of its pods."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpulab.fractions.migrate.tree import TreeEntry, TreeNode

Keys = tuple[str | int, ...]


def dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))


@dataclass(frozen=True)
class YamlPath:
    """A YAML node and the keys that lead to it. Aliases can give one node several paths."""

    node: TreeNode
    keys: Keys = ()
    entry: TreeEntry | None = None

    @property
    def start(self) -> int:
        """The offset of the node's key, or of the node itself if it has none."""
        return self.entry.start if self.entry else self.node.start

    def find(self, pattern: str) -> list[YamlPath]:
        """The paths below that match a dotted pattern, in which `*` matches every member."""
        paths = [self]
        for step in filter(None, pattern.split(".")):
            paths = [child for path in paths for child in path._step(step)]
        return paths

    def _step(self, step: str) -> list[YamlPath]:
        if step != "*":
            return [child] if (child := self.get(step)) else []
        keys, entries = self.node.keys, self.node.entries or ()
        members = enumerate(entries) if keys is None else keys.items()
        return [YamlPath(entry.value, (*self.keys, key), entry) for key, entry in members]

    def get(self, key: str) -> YamlPath | None:
        entry = self.node.keys.get(key) if self.node.keys else None
        return YamlPath(entry.value, (*self.keys, key), entry) if entry else None

    def text(self, pattern: str) -> str | None:
        return next((path.node.text for path in self.find(pattern)), None)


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


def _templates_at(*patterns: str) -> tuple[KindLayout, ...]:
    return tuple(map(KindLayout, patterns))


def _ray(cluster: str) -> tuple[KindLayout, ...]:
    return _templates_at(
        f"{cluster}.headGroupSpec.template", f"{cluster}.workerGroupSpecs.*.template"
    )


def _kserve(part: str) -> KindLayout:
    # `*` finds `model`, and the older `pytorch`, `triton` and the like.
    return replace(_OPERATOR_POD, templates=part, unlisted=("*",), main="kserve-container")


_NOTEBOOK = (
    "a Notebook has no pod metadata, so the limit stands beside the request on the Notebook; "
    "check that its controller copies the annotation to the pod"
)

LAYOUTS: dict[str, tuple[KindLayout, ...]] = {
    "Pod": _templates_at(""),
    "PodTemplate": _templates_at("template"),
    "Deployment": _templates_at("spec.template"),
    "StatefulSet": _templates_at("spec.template"),
    "ReplicaSet": _templates_at("spec.template"),
    "DaemonSet": _templates_at("spec.template"),
    "ReplicationController": _templates_at("spec.template"),
    "Job": _templates_at("spec.template", "spec.tasks.*.template"),  # the second is Volcano's
    "CronJob": _templates_at("spec.jobTemplate.spec.template"),
    "JobSet": _templates_at("spec.replicatedJobs.*.template.spec.template"),
    "LeaderWorkerSet": _templates_at(
        "spec.leaderWorkerTemplate.leaderTemplate", "spec.leaderWorkerTemplate.workerTemplate"
    ),
    "PyTorchJob": _templates_at("spec.pytorchReplicaSpecs.*.template"),
    "MPIJob": _templates_at("spec.mpiReplicaSpecs.*.template"),
    "TFJob": _templates_at("spec.tfReplicaSpecs.*.template"),
    "XGBoostJob": _templates_at("spec.xgbReplicaSpecs.*.template"),
    "JAXJob": _templates_at("spec.jaxReplicaSpecs.*.template"),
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
    "SeldonDeployment": _templates_at("spec.predictors.*.componentSpecs.*"),
    "PodCliqueSet": (KindLayout("spec.template.cliques.*", "annotations", spec="podSpec"),),
}


@dataclass(frozen=True)
class ManifestObject:
    """A Kubernetes object in a manifest."""

    kind: str
    path: YamlPath

    @property
    def name(self) -> str | None:
        return self.path.text("metadata.name") or self.path.text("metadata.generateName") or None

    def __str__(self) -> str:
        return f"{self.kind} '{name}'" if (name := self.name) else self.kind


@dataclass(frozen=True)
class PodContainer:
    #: None where the manifest does not say.
    name: str | None
    path: YamlPath
    init: bool = False


@dataclass(frozen=True)
class PodTemplate:
    owner: ManifestObject
    layout: KindLayout
    path: YamlPath
    annotations: YamlPath | None
    containers: list[PodContainer]

    def annotation(self, key: str) -> YamlPath | None:
        return self.annotations.get(key) if self.annotations else None


def objects(path: YamlPath, implied: str = "") -> Iterator[ManifestObject]:
    """The objects of a document, out of any `List`, `PodList` or bare array around them."""
    kind = path.text("kind") or implied
    if path.node.keys is None:
        for item in path.find("*"):
            yield from objects(item, implied)
    elif kind.endswith("List") and (items := path.get("items")):
        yield from objects(items, kind.removesuffix("List"))
    else:
        yield ManifestObject(kind, path)


def templates(owner: ManifestObject) -> Iterator[PodTemplate]:
    for layout in LAYOUTS.get(owner.kind, ()):
        for template in owner.path.find(layout.templates):
            unlisted = [path for pattern in layout.unlisted for path in template.find(pattern)]
            containers = [PodContainer(None, path) for path in unlisted if _is_container(path)]
            for group in ("containers", "initContainers"):
                containers += (
                    PodContainer(path.text("name") or None, path, init=group == "initContainers")
                    for path in template.find(f"{layout.spec}.{group}.*")
                )
            annotations = next(iter(template.find(layout.annotations)), None)
            yield PodTemplate(owner, layout, template, annotations, containers)


def _is_container(path: YamlPath) -> bool:
    return any(map(path.get, ("env", "image", "modelFormat", "storageUri")))
