"""Which waiting scenario a free lab takes next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set


def choose(waiting: Mapping[int, Set[str]], own: Set[str], others: Sequence[Set[str]]) -> int:
    """`waiting` maps each place in the order given to the components that its scenario needs.

    `own` and `others` are what this lab and the other labs have. Prefer a scenario that installs
    least a second time, then one that the fewest other labs are ready for, then the earliest.
    """
    elsewhere = set[str]().union(*others)

    def cost(index: int) -> tuple[int, int, int]:
        needs = waiting[index]
        return len((needs - own) & elsewhere), sum(needs <= other for other in others), index

    return min(waiting, key=cost)
