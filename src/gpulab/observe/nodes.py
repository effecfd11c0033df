"""An index of a cluster's nodes, which gives the nodes that a rule allows without a scan."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpulab.documents import Obj, dig
from gpulab.kube.objects import NODE, labels, name, tolerates
from gpulab.observe import selectors
from gpulab.observe.devices import Stock
from gpulab.observe.snapshot import Snapshot

#: A set of nodes, by their names.
Names = frozenset[str]
NONE: Names = frozenset()
#: Topology keys that no label can have: each node is a domain, and the whole cluster is one.
EACH_NODE, WHOLE_CLUSTER = "the node", "the cluster"


class Nodes:
    """Get one with `snapshot.derive(Nodes)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.by_name = {name(node): node for node in snapshot.all(NODE)}
        self.all = frozenset(self.by_name)
        self._domains: dict[str, dict[str, Names]] = {}
        stock, tainted = snapshot.derive(Stock), defaultdict(set)
        offering = defaultdict[str, set[str]](set, {resource: set() for resource in stock.counted})
        for called, node in self.by_name.items():
            for resource, amount in stock.beside(node).items():
                offering[resource].update([called] if amount else [])
            tainted[json.dumps(selectors.taints(node))].add(called)
        #: For each resource that a node lists, the nodes that have some.
        self.offering = {resource: frozenset(names) for resource, names in offering.items()}
        self._tainted = [(json.loads(key), frozenset(names)) for key, names in tainted.items()]

    def domain(self, node: str, key: str) -> str | None:
        """The value of a node's topology key."""
        if key in (EACH_NODE, WHOLE_CLUSTER):
            return node if key == EACH_NODE else key
        return labels(self.by_name[node]).get(key)

    def domains(self, key: str) -> dict[str, Names]:
        """For each value of a topology key, its nodes."""
        if key not in self._domains:
            found = defaultdict(set)
            for node in self.all:
                if (value := self.domain(node, key)) is not None:
                    found[value].add(node)
            self._domains[key] = {value: frozenset(names) for value, names in found.items()}
        return self._domains[key]

    def labelled(self, key: str, values: Iterable[str] | None = None) -> Names:
        """The nodes on which a label has one of these values or, with none given, any."""
        domains = self.domains(key)
        return NONE.union(*(domains.get(v, NONE) for v in (domains if values is None else values)))

    def equipped(self, asked: Iterable[str]) -> Names:
        """The nodes that have some of each of these resources."""
        return self.all.intersection(*(self.offering.get(resource, NONE) for resource in asked))

    def selected(self, spec: Obj) -> Names:
        """The nodes that meet a pod's node selector and required node affinity."""
        pairs = (spec.get("nodeSelector") or {}).items()
        found = self.all.intersection(*(self.labelled(key, [value]) for key, value in pairs))
        terms = dig(spec, "affinity", "nodeAffinity", selectors.REQUIRED, "nodeSelectorTerms")
        return found if terms is None else found & self.meeting(terms)

    def meeting(self, terms: Sequence[Obj]) -> Names:
        """The nodes that meet any of these node selector terms. An empty term selects none."""
        found = NONE
        for term in terms:
            rules = [
                self._holding(rule["key"], rule) for rule in term.get("matchExpressions") or ()
            ]
            rules += (self._holding(EACH_NODE, rule) for rule in term.get("matchFields") or ())
            found |= self.all.intersection(*rules) if rules else NONE
        return found

    def _holding(self, key: str, rule: Obj) -> Names:
        if rule["operator"] in ("In", "NotIn"):
            named = self.labelled(key, rule.get("values") or ())
            return named if rule["operator"] == "In" else self.all - named
        if rule["operator"] == "DoesNotExist":
            return self.all - self.labelled(key)
        return self.labelled(key, (v for v in self.domains(key) if selectors.holds(rule, v)))

    def tolerated(self, spec: Obj, *, once_in_service: bool = False) -> Names:
        """The nodes all of whose taints a pod tolerates, now or once they are in service."""

        def allows(taint: Obj) -> bool:
            return (once_in_service and selectors.is_out_of_service(taint)) or tolerates(
                spec, taint
            )

        return NONE.union(*(names for taints, names in self._tainted if all(map(allows, taints))))

    def barriers(self, spec: Obj, among: Names) -> list[tuple[list[Obj], Names]]:
        """Each set of taints that keeps a pod off some of these nodes, and those nodes."""
        found = (
            ([taint for taint in taints if not tolerates(spec, taint)], names & among)
            for taints, names in self._tainted
        )
        return [(taints, names) for taints, names in found if taints and names]
