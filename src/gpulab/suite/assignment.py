"""Which waiting scenario a free lab takes next. Installs are what cost the most."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from gpulab.components.registry import in_order
from gpulab.runner.needs import Needs


@dataclass(frozen=True)
class Demand:
    components: frozenset[str]
    #: It has values of its own, which take one install to set and another to take back.
    reconfigures: bool

    @classmethod
    def of(cls, needs: Needs) -> Demand:
        components = in_order([*needs.components, *needs.values])
        return cls(frozenset(component.name for component in components), bool(needs.values))


def choose(waiting: Mapping[int, Demand], own: Set[str], others: Sequence[Set[str]]) -> int:
    """`waiting` is keyed by place in the order given. `own` and `others` are what the labs have."""
    elsewhere = set[str]().union(*others)
    counts = Counter(demand.components - own for demand in waiting.values())

    def cost(index: int) -> tuple[int, ...]:
        demand = waiting[index]
        missing = demand.components - own
        twice = missing & elsewhere
        return (
            len(twice),
            -counts[missing] if twice else 0,  # a second install should serve many scenarios
            sum(demand.components <= other for other in others),  # leave others what they can run
            demand.reconfigures,  # so that one's values replace another's, with no restore between
            index,
        )

    return min(waiting, key=cost)
