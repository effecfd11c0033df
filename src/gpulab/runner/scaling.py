"""Running a scenario on fewer GPUs: the same workloads, with every GPU quantity divided."""

from collections.abc import Sequence
from typing import Any

from gpulab.components.registry import schedulers
from gpulab.errors import InputError, NotApplicable
from gpulab.hardware.gpus import amount
from gpulab.hardware.shape import GPU
from gpulab.runner.needs import Needs

#: The most GPUs that a pod takes in a scenario that scales.
_POD = 8
_DIVISORS = (1, 2, 4, 8)


def divisor(needs: Needs, nodes: Sequence[int], where: str) -> int:
    """The least division by which a scenario fits nodes of these sizes. `where` names them."""
    needed, total = needs.gpus or 0, sum(nodes)
    for by in _DIVISORS if needs.scales else (1,):
        # A pod cannot span nodes, so what is left over on each is of no use.
        usable = sum(size - size % (_POD // by) for size in nodes) if needs.scales else total
        if usable * by == needed or (usable * by > needed and not needs.fills):
            return by
    wanted = f"exactly {needed} GPUs" if needs.fills else f"{needed} GPUs"
    scaled = ", or a half, a quarter or an eighth of that" if needs.scales else ""
    raise NotApplicable(f"it needs {wanted}{scaled}, and {where} has {total}")


def divided(value: Any, by: int, key: str = "") -> Any:
    """A manifest with its requests, and its scheduler's quotas, divided."""
    if isinstance(value, list):
        return [divided(item, by) for item in value]
    if not isinstance(value, dict) or by == 1:
        return value
    quotas = (scheduler.gpu_quota_fields(value, key) for scheduler in schedulers().values())
    fields = next(filter(None, quotas), (GPU,))
    return {
        inner: _share(item, by) if inner in fields else divided(item, by, inner)
        for inner, item in value.items()
    }


def _share(quantity: Any, by: int) -> Any:
    try:
        count = amount(quantity)
    except ValueError:
        return quantity  # the API server will say what is wrong with it
    if count < 0:  # which stands for no limit
        return quantity
    if count % by:
        raise InputError(f"{quantity} GPUs do not divide by {by}, so this scenario cannot scale")
    return type(quantity)(int(count) // by)
