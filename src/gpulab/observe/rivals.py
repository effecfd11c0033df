"""The workloads that wait in one queue for the same flavors or nodes."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable
from heapq import merge
from itertools import islice
from operator import attrgetter

from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.workloads import Workload
from gpulab.support.text import MOST_NAMED

_RANK = attrgetter("rank")
#: The commands for these raise a quota by just what one workload lacks.
_RAISED_FOR_ONE = (Reason.QUOTA_IN_USE, Reason.QUOTA_TOO_SMALL)


class Rivals:
    def __init__(self, workloads: Iterable[Workload]) -> None:
        #: For each queue, in its order: all that wait, and those with a turn by what they want.
        self._waiting = defaultdict[object, list[Workload]](list)
        self._in_turn = defaultdict[object, dict[frozenset[str], list[Workload]]](dict)
        for each in sorted(workloads, key=_RANK):
            if each.queue_key and each.refusal:
                self._waiting[each.queue_key].append(each)
                if each.refusal.outlook is Outlook.TURN:
                    lines = self._in_turn[each.queue_key]
                    lines.setdefault(each.refusal.contested, []).append(each)

    def ahead_of(self, workload: Workload) -> tuple[tuple[str, ...], int]:
        """The first few that have their turn before it, and how many do."""
        refusal = workload.refusal
        if not refusal or refusal.outlook is not Outlook.TURN:
            return (), 0
        # Ages count whole seconds, so of two that came in the same second neither is ahead.
        places = [
            (line, bisect_left(line, workload.rank, key=_RANK))
            for wanted, line in self._in_turn[workload.queue_key].items()
            if refusal.reason is Reason.BEHIND_HEAD or not wanted.isdisjoint(refusal.contested)
        ]
        heads = merge(*(line[: min(place, MOST_NAMED)] for line, place in places), key=_RANK)
        return tuple(each.key for each in islice(heads, MOST_NAMED)), sum(n for _, n in places)

    def could_take(self, workload: Workload, holders: Collection[str]) -> bool:
        """Whether another workload of its queue could get what its command frees."""
        refusal, line = workload.refusal, self._waiting[workload.queue_key]
        if not refusal or not refusal.why.command:
            return False
        if refusal.reason in _RAISED_FOR_ONE:
            line = line[: bisect_right(line, workload.rank, key=_RANK)]
        return any(each is not workload and each.key not in holders for each in line)
