"""What a pod says of its fraction."""

from collections.abc import Mapping

from gpulab.documents import Obj
from gpulab.fractions.migrate.rules import FRACTION, MEMORY, NEW_KEY
from gpulab.fractions.migrate.variables import VARIABLE
from gpulab.kube.client import Kube
from gpulab.kube.objects import POD, annotations_of, ended


def live_pods(kube: Kube) -> list[Obj]:
    """Every pod that runs or waits."""
    return [pod for pod in kube.items(POD) if not ended(pod)]


def has_fraction(pod: Obj) -> bool:
    return any(key in (FRACTION, MEMORY) or NEW_KEY.fullmatch(key) for key in annotations_of(pod))


def limits(annotations: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in annotations.items() if NEW_KEY.fullmatch(k) and k.endswith(".limit")}


def containers(pod: Obj) -> list[Obj]:
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def sets_variable(pod: Obj) -> bool:
    return any(env["name"] == VARIABLE for c in containers(pod) for env in c.get("env", []))
