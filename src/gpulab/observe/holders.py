"""Which workload an object belongs to, and whose end would free an amount most cheaply."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from gpulab.documents import Obj
from gpulab.kube.objects import (
    CRON_JOB,
    DEPLOYMENT,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    Kind,
    Ref,
    namespace,
    owners,
    uid,
)
from gpulab.kube.owners import owner_chain, owner_stub
from gpulab.observe.explanation import Explanation, Figure
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot

#: Each pod of these kinds starts and ends alone.
REPLICATED = (DEPLOYMENT, REPLICA_SET, STATEFUL_SET)
_ZERO = Decimal(0)


def lineage(obj: Obj, snapshot: Snapshot) -> tuple[tuple[Kind, str], ...]:
    """The kind and UID of an object, then of each owner above it. A CronJob's Jobs stand alone."""
    above: tuple[tuple[Kind, str], ...] = ()
    for owner in owners(obj)[:1]:
        ref = Ref(Kind.of(owner), owner["name"], namespace(obj))
        above = snapshot.derive(_from_owner, ref, owner["uid"])
    return ((Kind.of(obj), uid(obj)), *above)


def _from_owner(snapshot: Snapshot, ref: Ref, key: str) -> tuple[tuple[Kind, str], ...]:
    def parent(obj: Obj) -> Obj | None:
        for owner in owners(obj)[:1]:
            found = snapshot.get(Kind.of(owner), owner["name"], ref.namespace)
            return found or owner_stub(owner, obj)
        return None

    first = snapshot.get(ref.kind, ref.name, ref.namespace)
    above = [(Kind.of(each), uid(each)) for each in owner_chain(first, parent)[1:]] if first else []
    return tuple(link for link in [(ref.kind, key), *above] if link[0] != CRON_JOB)


def top_owner(obj: Obj, snapshot: Snapshot) -> str:
    """The UID of the object that was submitted."""
    return lineage(obj, snapshot)[-1][1]


def workload_of(obj: Obj, snapshot: Snapshot) -> str:
    """The UID of what ends together with a pod or a scheduler's record: a job, or one replica."""
    links = lineage(obj, snapshot)
    kind, top = links[-1]
    return next((key for k, key in links if k == POD), top) if kind in REPLICATED else top


class Holdings:
    """How much of one resource each workload holds of a quota."""

    def __init__(self, held: Iterable[tuple[Obj, Decimal]], snapshot: Snapshot) -> None:
        rows = sorted(
            ((amount, holder) for holder, amount in held if amount),
            key=lambda row: (row[0], row[1]["metadata"]["creationTimestamp"]),
        )
        self._amounts = [amount for amount, _ in rows]
        self._holders = [holder for _, holder in rows]
        self._owners = [top_owner(holder, snapshot) for holder in self._holders]
        self._by_owner = defaultdict[str, Decimal](Decimal)
        for owner, amount in zip(self._owners, self._amounts, strict=True):
            self._by_owner[owner] += amount
        self.total = sum(self._amounts, _ZERO)

    def of(self, owner: str) -> Decimal:
        """What the pods or records of one submitted object hold."""
        return self._by_owner.get(owner, _ZERO)

    def cheapest(
        self, missing: Decimal, owner: str, ended: Iterable[Obj] = ()
    ) -> list[tuple[Obj, Decimal]]:
        """Holders that free `missing` and little more. None is `owner`'s own, or in `ended`.

        It takes the largest holder that is too small, again and again, and at each step also
        tries to finish with the smallest that is large enough.
        """
        passed, chosen, covers = set(map(uid, ended)), list[int](), []

        def first(places: Iterable[int]) -> int | None:
            others = (at for at in places if self._owners[at] != owner)
            return next((at for at in others if uid(self._holders[at]) not in passed), None)

        below = len(self._amounts)
        while missing > 0:
            split = bisect_left(self._amounts, missing)
            if (enough := first(range(split, len(self._amounts)))) is not None:
                covers.append([*chosen, enough])
            if (smaller := first(reversed(range(min(split, below))))) is None:
                break
            chosen.append(below := smaller)
            passed.add(uid(self._holders[smaller]))
            missing -= self._amounts[smaller]
        best = min(covers, key=lambda cover: sum(self._amounts[at] for at in cover), default=chosen)
        return [(self._holders[at], self._amounts[at]) for at in best]


def over_limit(
    numbers: Figure, holdings: Holdings, owner: str, ending: Iterable[str] = ()
) -> Explanation:
    """Explain a request that does not fit under a limit now.

    What `owner` holds does not end. The submitted objects in `ending` have to end anyway.
    """
    asked, used, limit = (Decimal(str(n)) for n in (numbers.asked, numbers.used, numbers.limit))
    if asked + holdings.of(owner) > limit:
        return Explanation(Reason.QUOTA_TOO_SMALL, numbers=(numbers,))
    missing = used + asked - limit - sum(map(holdings.of, ending))
    holders = tuple(holder for holder, _ in holdings.cheapest(missing, owner))
    return Explanation(Reason.QUOTA_IN_USE, numbers=(numbers,), holders=holders)
