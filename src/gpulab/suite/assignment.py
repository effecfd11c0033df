"""Which waiting scenario a free lab takes next. Installs are what cost the most."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from gpulab.components.registry import in_order
from gpulab.runner.needs import Needs


@dataclass(frozen=True)
class InstallNeeds:
    components: frozenset[str]
    #: The scenario has values of its own, which take one install to set and another to take back.
    reconfigures: bool

    @classmethod
    def of(cls, needs: Needs) -> InstallNeeds:
        components = in_order([*needs.components, *needs.values])
        return cls(frozenset(component.name for component in components), bool(needs.values))


def next_task(
    waiting: Mapping[int, InstallNeeds], own: Set[str], others: Sequence[Set[str]]
) -> int:
    """Return the index of the waiting task that a free lab should take.

    `own` has the components installed in that lab, and `others` those in each other lab.
    """
    elsewhere = set[str]().union(*others)
    counts = Counter(needs.components - own for needs in waiting.values())

    def cost(index: int) -> tuple[int, ...]:
        needs = waiting[index]
        missing = needs.components - own
        duplicated = missing & elsewhere
        return (
            len(duplicated),
            -counts[missing] if duplicated else 0,  # a second install should serve many tasks
            sum(needs.components <= other for other in others),  # leave others what they can run
            needs.reconfigures,  # last, so that no restore is needed between them
            index,
        )

    return min(waiting, key=cost)
