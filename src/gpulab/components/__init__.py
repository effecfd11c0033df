"""The schedulers and operators that a lab can install."""

from __future__ import annotations

from collections.abc import Iterable

from gpulab.components.component import Component
from gpulab.components.dra import DRA
from gpulab.components.gpu_operator import GPU_OPERATOR
from gpulab.components.grove import GROVE
from gpulab.components.kai import KAI
from gpulab.components.kueue import KUEUE
from gpulab.components.operators import APPWRAPPER, JOBSET, KUBERAY, LWS, TRAINER
from gpulab.components.prometheus import PROMETHEUS
from gpulab.components.volcano import VOLCANO
from gpulab.model.errors import InputError, unknown

#: In the order of installation: a scheduler looks for the operators' kinds as it starts.
COMPONENTS = {
    each.name: each
    for each in (
        GPU_OPERATOR,
        LWS,
        JOBSET,
        TRAINER,
        APPWRAPPER,
        KUBERAY,
        DRA,
        PROMETHEUS,
        KUEUE,
        KAI,
        VOLCANO,
        GROVE,
    )
}

#: Where the cluster's own pods live, as opposed to workloads.
SYSTEM_NAMESPACES = frozenset(
    {"kube-system", "local-path-storage", *(each.namespace for each in COMPONENTS.values())}
)


def component(name: str) -> Component:
    if name not in COMPONENTS:
        raise InputError(unknown("component", name, COMPONENTS))
    return COMPONENTS[name]


def in_order(names: Iterable[str]) -> list[Component]:
    """These components and all that they need, in the order of installation."""
    wanted = set(names)
    for name in sorted(wanted):
        wanted.update(needed.name for needed in in_order(component(name).needs))
    return [each for each in COMPONENTS.values() if each.name in wanted]
