"""Running a scenario on fewer GPUs: the same workloads, with every GPU quantity divided."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpulab.engine.definition import Needs
from gpulab.model.errors import InputError, Unsuited
from gpulab.model.shape import GPU
from gpulab.observe.gpus import amount

#: The most GPUs that a pod takes in a scenario that scales.
_POD = 8
_DIVISORS = (1, 2, 4, 8)
_KUEUE_FIELDS = ("nominalQuota", "borrowingLimit", "lendingLimit")
_KAI_FIELDS = ("quota", "limit")


def divisor(needs: Needs, nodes: Sequence[int], lab: str) -> int:
    """The least division by which a scenario fits nodes of these sizes. `lab` names them."""
    needed, total = needs.gpus or 0, sum(nodes)
    for by in _DIVISORS if needs.scales else (1,):
        # A pod cannot span nodes, so what is left over on each is of no use.
        usable = sum(each - each % (_POD // by) for each in nodes) if needs.scales else total
        if usable * by == needed or (usable * by > needed and not needs.fills):
            return by
    wanted = f"{'exactly ' * needs.fills}{needed} GPUs"
    scaled = ", or a half, a quarter or an eighth of that" * needs.scales
    raise Unsuited(f"it needs {wanted}{scaled}, and {lab} has {total}")


def divided(value: Any, by: int, key: str = "") -> Any:
    """A manifest with its requests, and the quotas of Kueue, KAI and Volcano, divided."""
    if isinstance(value, list):
        return [divided(item, by) for item in value]
    if not isinstance(value, dict) or by == 1:
        return value
    fields = _KUEUE_FIELDS if value.get("name") == GPU else _KAI_FIELDS if key == "gpu" else (GPU,)
    return {
        inner: _share(item, by) if inner in fields else divided(item, by, inner)
        for inner, item in value.items()
    }


def _share(quantity: Any, by: int) -> Any:
    try:
        count = amount(quantity)
    except ValueError:
        return quantity  # the API server will say what is wrong with it
    if count < 0:  # KAI's "no bound"
        return quantity
    if count % by:
        raise InputError(f"{quantity} GPUs do not divide by {by}, so this scenario cannot scale")
    return type(quantity)(int(count) // by)
