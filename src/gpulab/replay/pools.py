"""A run with another number of nodes in one pool, and with quotas in proportion."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from decimal import Decimal
from math import ceil

from gpulab.components.quotas import QuotaField
from gpulab.documents import Obj, dig
from gpulab.hardware import resources
from gpulab.hardware.fake_node import PLATFORM, FakeNode
from gpulab.hardware.labels import FAKE_GPUS, GPU, LEVELS, pool_of, product_of
from gpulab.hardware.pools import PoolShape
from gpulab.kube.objects import POD, Kind
from gpulab.observe.picture import natural
from gpulab.replay.setups import Setup, identity, matching
from gpulab.support.errors import InputError, unknown

#: More nodes are in new racks, but not in new zones.
_SHARED_LEVELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")


class SizedPool:
    """The nodes of the pool that is called so or, if none is, those that have this GPU model."""

    def __init__(self, base: Setup, called: str) -> None:
        self._base, self.name = base, called
        nodes = base.spec.shape.fake_nodes()
        members = [node for node in nodes if pool_of(node.labels) == called] or [
            node for node in nodes if matching([called], [product_of(node.labels) or ""])
        ]
        if not members:
            known = {pool_of(node.labels) or product_of(node.labels) for node in nodes}
            problem = unknown("pool", called, filter(None, known))
            raise InputError(f"--size needs a pool that has a node to start from: {problem}")
        self.members = sorted(members, key=lambda node: (not node.is_open, natural(node.name)))
        names = {node.name for node in members}
        self.others = [node for node in nodes if node.name not in names]

    def with_nodes(self, count: int) -> Setup:
        base, shape = self._base, self._shape(count)
        nodes, copy_spec = shape.fake_nodes(), base.copy_spec
        bodies = self._scaled([document.body for document in base.documents], nodes)
        if copy_spec:
            kept = {None, *(node.name for node in nodes)}
            pods_left = [
                obj
                for obj in copy_spec.objects
                if Kind.of(obj) != POD or dig(obj, "spec", "nodeName") in kept
            ]
            copy_spec = replace(copy_spec, objects=self._scaled(pods_left, nodes))
        return replace(
            base,
            configuration=f"{count} {self.name} node{'s' * (count != 1)}",
            spec=replace(base.spec, shape=shape, choices=replace(base.spec.choices, shape=shape)),
            copy_spec=copy_spec,
            documents=[replace(d, body=b) for d, b in zip(base.documents, bodies, strict=True)],
        )

    def nodes_for_quotas(self, peaks: Mapping[str, int]) -> int:
        """With how many nodes each queue that gains by them has a quota of its `peaks` GPUs."""
        more = self._shape(2 * (now := len(self.members))).fake_nodes()
        quotas, gains = (defaultdict[tuple[str, object], Decimal](Decimal) for _ in range(2))
        for each in self._fields(self._objects()):
            gain = each.amount * (self._growth(each, more) - 1) / now
            if each.resource == GPU and each.bounds_use and gain:
                quotas[each.queue, each.sort] += each.amount
                gains[each.queue, each.sort] += gain
        needed = (now + (peaks.get(key[0], 0) - quotas[key]) / gains[key] for key in gains)
        return ceil(max(needed, default=0))

    def _shape(self, count: int) -> PoolShape:
        shape = self._base.spec.shape
        if isinstance(shape, PoolShape) and any(pool.name == self.name for pool in shape.pools):
            pools = (replace(p, nodes=count) if p.name == self.name else p for p in shape.pools)
            return replace(shape, pools=tuple(pools))
        return PoolShape(shape.name, listed=(*self.others, *self._members(count)))

    def _members(self, count: int) -> Iterator[FakeNode]:
        """Its own nodes, and then working copies of them in racks of their own."""
        stated = (dig(obj, "spec", "levels", default=[]) for obj in self._objects())
        levels = {*LEVELS.values(), *(level.get("nodeLabel") for own in stated for level in own)}
        for index in range(count):
            turn, place = divmod(index, len(self.members))
            node = self.members[place]
            if turn:
                own = levels.difference(_SHARED_LEVELS).intersection(node.labels)
                moved = {key: f"{node.labels[key][:54]}-more-{turn}" for key in own}
                node = FakeNode(
                    called := f"more-{index + 1}",
                    {**node.labels, **moved, LEVELS["node"]: called},
                    node.allocatable,
                    tuple(taint for taint in node.taints if not taint.follows_state),
                )
            yield node

    def _objects(self) -> list[Obj]:
        """The user's own lie over the capture's."""
        base = self._base
        every = [
            *(base.copy_spec.objects if base.copy_spec else ()),
            *(d.body for d in base.documents),
        ]
        return list({identity(obj): obj for obj in every}.values())

    def _fields(self, objects: Sequence[Obj]) -> list[QuotaField]:
        """Without those that mean no bound, or none of a resource."""
        scheduler, beside = self._base.scheduler, self._objects()
        found = (each for obj in objects for each in scheduler.quota_fields(obj, beside))
        try:
            return [each for each in found if each.amount > 0]
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"a queue has a quota that cannot be scaled: {error}") from None

    def _growth(self, field: QuotaField, nodes: Sequence[FakeNode]) -> Decimal:
        def capacity(among: Sequence[FakeNode]) -> Decimal:
            selected = (
                node
                for node in among
                if field.nodes.items() <= {**PLATFORM, FAKE_GPUS: "true", **node.labels}.items()
            )
            amounts = (node.allocatable.get(field.resource, 0) for node in selected)
            return sum(map(resources.quantity, amounts), Decimal(0))

        before = capacity([*self.others, *self.members])
        return capacity(nodes) / before if before else Decimal(1)

    def _scaled(self, objects: Sequence[Obj], nodes: Sequence[FakeNode]) -> list[Obj]:
        """Quotas of one sort are rounded together, so that they still add up to the nodes."""
        copies, totals = deepcopy(list(objects)), defaultdict[object, Decimal](Decimal)
        for each in self._fields(copies):
            if (growth := self._growth(each, nodes)) != 1:
                sort = each.sort, each.resource, frozenset(each.nodes.items())
                before = totals[sort]
                totals[sort] += each.amount * growth
                each.mapping[each.key] = round(totals[sort]) - round(before)
        return copies
