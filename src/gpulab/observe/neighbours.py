"""Rules about which pods may, or must, be near each other: pod affinity, and host ports."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpulab.documents import Obj, dig
from gpulab.kube.objects import JOB, NAMESPACE, POD, labels, namespace, uid
from gpulab.kube.owners import is_node_bound
from gpulab.observe import placement, selectors
from gpulab.observe.nodes import EACH_NODE, NONE, Names, Nodes
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Domains, FirstPodPicks, NodeRule
from gpulab.support.text import some

_ANY_ADDRESS = "0.0.0.0"
_ANY_LABEL = ("", "")
#: A host port's protocol, number and address.
_Port = tuple[str, int, str]


@dataclass(frozen=True, eq=False)
class Conflict:
    """Placed pods that keep a pod out of their domains until they end."""

    reason: Reason
    fix: str
    key: str
    #: The pods, by their domain.
    pods: Mapping[str | None, Sequence[Obj]]
    #: The nodes of those domains.
    nodes: Names
    #: The nodes of the domains in which one of the pods never ends, as a DaemonSet's does not.
    closed: Names
    #: For each pod's UID, its domain.
    domains: Mapping[str, str]


@dataclass(frozen=True)
class Separation:
    """Two pods of one gang may not share a domain."""

    reason: Reason
    fix: str
    key: str


def conflict(rule: Separation, pods: Iterable[Obj], snapshot: Snapshot) -> Conflict | None:
    nodes, by_domain = snapshot.derive(Nodes), defaultdict[str | None, list[Obj]](list)
    domains = {}
    for pod in pods:
        if (domain := nodes.domain(pod["spec"]["nodeName"], rule.key)) is not None:
            by_domain[domain].append(pod)
            domains[uid(pod)] = domain
    if not domains:
        return None
    lasting = (d for d, there in by_domain.items() if d and any(map(is_node_bound, there)))
    near, closed = nodes.labelled(rule.key, domains.values()), nodes.labelled(rule.key, lasting)
    return Conflict(rule.reason, rule.fix, rule.key, dict(by_domain), near, closed, domains)


def conflicts(pod: Obj, snapshot: Snapshot) -> list[Conflict]:
    """The placed pods that a pod must avoid, by its own rules or by theirs."""
    terms = [*terms_of(pod, "podAntiAffinity")]
    found = [snapshot.derive(_avoided, term) for term in terms]
    repelling = snapshot.derive(_PlacedPods).terms_that_may_select(pod)
    found += (snapshot.derive(_repelling, t) for t in repelling if _selects(t, pod, snapshot))
    found += (snapshot.derive(_on_port, port) for port in _ports(pod))
    return list(dict.fromkeys(filter(None, found)))


def separations(pod: Obj, other: Obj, snapshot: Snapshot) -> Iterator[Separation]:
    """The rules that keep two pods of a gang apart. They may be two copies of one template."""
    for one, another in ((pod, other), (other, pod)):
        terms = terms_of(one, "podAntiAffinity")
        yield from (_anti_affinity(term) for term in terms if _selects(term, another, snapshot))
    theirs = _ports(other)
    yield from (_port(port) for port in _ports(pod) if any(_clash(port, p) for p in theirs))


@dataclass(frozen=True)
class Term:
    """A term of required pod affinity or anti-affinity, in a form that can be a key."""

    key: str
    #: The label selector as JSON, and likewise the selector of namespaces.
    selector: str
    namespace_selector: str
    namespaces: tuple[str | None, ...]


def terms_of(pod: Obj, kind: str) -> Iterator[Term]:
    for term in dig(pod, "spec", "affinity", kind, selectors.REQUIRED, default=[]):
        selector, own = term.get("labelSelector"), labels(pod)
        # The API server writes these into a pod's selector, but not into a template's.
        by_own_labels = [
            {"key": key, "operator": operator, "values": [own[key]]}
            for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
            for key in term.get(field) or ()
            if key in own
        ]
        if by_own_labels and selector is not None:
            rules = [*(selector.get("matchExpressions") or ()), *by_own_labels]
            selector = selector | {"matchExpressions": rules}
        by_label, named = term.get("namespaceSelector"), tuple(term.get("namespaces") or ())
        spaces = named if named or by_label is not None else (namespace(pod),)
        yield Term(term["topologyKey"], json.dumps(selector), json.dumps(by_label), spaces)


def _parsed(_: Snapshot, term: Term) -> tuple[Obj | None, Obj | None]:
    return json.loads(term.selector), json.loads(term.namespace_selector)


def _selects(term: Term, pod: Obj, snapshot: Snapshot) -> bool:
    selector, of_namespaces = snapshot.derive(_parsed, term)
    if (space := namespace(pod)) not in term.namespaces:
        if of_namespaces is None:
            return False
        found = dig(snapshot.get(NAMESPACE, space), "metadata", "labels", default={})
        if not selectors.selects(of_namespaces, found | {"kubernetes.io/metadata.name": space}):
            return False
    return selectors.selects(selector, labels(pod))


def _required_labels(term: Term) -> list[tuple[str, str]] | None:
    """Labels of which each pod that a term selects has one. None if there are no such labels."""
    selector = json.loads(term.selector) or {}
    options = [[pair] for pair in (selector.get("matchLabels") or {}).items()]
    for rule in selector.get("matchExpressions") or ():
        if rule["operator"] == "In":
            options.append([(rule["key"], value) for value in rule["values"]])
    return options[-1] if options else None


class _PlacedPods:
    """The pods on known nodes, indexed so that no rule has to be tried on them all."""

    def __init__(self, snapshot: Snapshot) -> None:
        nodes, by_node = snapshot.derive(Nodes).all, snapshot.derive(placement.pods_by_node)
        self.all = [pod for node, pods in by_node.items() if node in nodes for pod in pods]
        self.with_term = defaultdict[Term, list[Obj]](list)
        for pod in self.all:
            for term in terms_of(pod, "podAntiAffinity"):
                self.with_term[term].append(pod)
        self._terms = defaultdict[tuple[str, str], list[Term]](list)
        for term in self.with_term:
            for label in _required_labels(term) or [_ANY_LABEL]:
                self._terms[label].append(term)

    def terms_that_may_select(self, pod: Obj) -> list[Term]:
        keys = (_ANY_LABEL, *labels(pod).items()) if self._terms else ()
        return [term for key in keys for term in self._terms.get(key, ())]


def placed_pods(snapshot: Snapshot) -> list[Obj]:
    return snapshot.derive(_PlacedPods).all


def _by_label(snapshot: Snapshot) -> dict[tuple[str, str], list[Obj]]:
    found: dict[tuple[str, str], list[Obj]] = {}
    for pod in placed_pods(snapshot):
        for label in labels(pod).items():
            found.setdefault(label, []).append(pod)
    return found


def _selected(snapshot: Snapshot, term: Term) -> list[Obj]:
    candidates = placed_pods(snapshot)
    if required := _required_labels(term):
        candidates = [p for label in required for p in snapshot.derive(_by_label).get(label, ())]
    return [pod for pod in candidates if _selects(term, pod, snapshot)]


def _anti_affinity(term: Term) -> Separation:
    fix = f"make the anti-affinity on {term.key} preferred, not required"
    return Separation(Reason.ANTI_AFFINITY, fix, term.key)


def _avoided(snapshot: Snapshot, term: Term) -> Conflict | None:
    return conflict(_anti_affinity(term), snapshot.derive(_selected, term), snapshot)


def _repelling(snapshot: Snapshot, term: Term) -> Conflict | None:
    return conflict(_anti_affinity(term), snapshot.derive(_PlacedPods).with_term[term], snapshot)


def _ports(pod: Obj) -> list[_Port]:
    spec = pod["spec"]
    sidecars = [c for c in spec.get("initContainers") or () if c.get("restartPolicy") == "Always"]
    # On the host's network, the API server makes each of a pod's ports a host port.
    field = "containerPort" if spec.get("hostNetwork") else "hostPort"
    return [
        (port.get("protocol") or "TCP", port[field], port.get("hostIP") or _ANY_ADDRESS)
        for container in (*sidecars, *spec["containers"])
        for port in container.get("ports") or ()
        if port.get(field)
    ]


def _clash(one: _Port, other: _Port) -> bool:
    return one[:2] == other[:2] and (one[2] == other[2] or _ANY_ADDRESS in (one[2], other[2]))


def _port(port: _Port) -> Separation:
    return Separation(Reason.HOST_PORT, f"drop or change host port {port[1]}", EACH_NODE)


def _by_port_number(snapshot: Snapshot) -> dict[int, list[tuple[_Port, Obj]]]:
    found: dict[int, list[tuple[_Port, Obj]]] = {}
    for pod in placed_pods(snapshot):
        for port in _ports(pod):
            found.setdefault(port[1], []).append((port, pod))
    return found


def _on_port(snapshot: Snapshot, port: _Port) -> Conflict | None:
    used = snapshot.derive(_by_port_number).get(port[1], ())
    return conflict(_port(port), (pod for other, pod in used if _clash(port, other)), snapshot)


@dataclass(frozen=True)
class Affinity:
    """What a pod's required pod affinity comes to."""

    rule: NodeRule
    #: The UIDs of the placed pods that it must be near.
    anchors: frozenset[str] = frozenset()


def affinity(pod: Obj, snapshot: Snapshot) -> Affinity | None:
    if not (terms := tuple(terms_of(pod, "podAffinity"))):
        return None
    return snapshot.derive(_affinity, terms, all(_selects(t, pod, snapshot) for t in terms))


def _affinity(snapshot: Snapshot, terms: tuple[Term, ...], selects_itself: bool) -> Affinity:
    def is_wanted(pod: Obj) -> bool:
        return all(_selects(term, pod, snapshot) for term in terms)

    nodes, keys = snapshot.derive(Nodes), [term.key for term in terms]
    fix = f"make the pod affinity on {some(dict.fromkeys(keys))} preferred, not required"
    anchors = list(filter(is_wanted, snapshot.derive(_selected, terms[0])))
    if not anchors and selects_itself:
        allowed = nodes.all.intersection(*map(nodes.labelled, keys))
        narrowest = max(keys, key=lambda key: len(nodes.domains(key)))
        domains = Domains(narrowest, tuple(nodes.domains(narrowest).values()))
        picks = FirstPodPicks(Reason.POD_AFFINITY, fix, domains)
        return Affinity(NodeRule(Reason.POD_AFFINITY, allowed, fix, picks=picks))
    allowed = nodes.all if anchors else NONE
    for key in keys:
        values = (nodes.domain(anchor["spec"]["nodeName"], key) for anchor in anchors)
        allowed &= nodes.labelled(key, filter(None, values))
    doubt = None
    if not selects_itself and any(map(is_wanted, snapshot.derive(_still_to_come))):
        doubt = "a pod that its pod affinity selects has no node yet"
    elif not anchors:
        fix = f"start a pod that its pod affinity selects, or {fix}"
    rule = NodeRule(Reason.POD_AFFINITY, allowed, fix, doubt)
    return Affinity(rule, frozenset(map(uid, anchors)))


def _still_to_come(snapshot: Snapshot) -> list[Obj]:
    """The pods that have no node, and those that suspended Jobs would have."""
    found = list(filter(placement.is_unplaced, snapshot.all(POD)))
    for job in snapshot.all(JOB):
        if job["spec"].get("suspend"):
            stated = dig(job, "spec", "template", "metadata", default={})
            found.append({"metadata": stated | {"namespace": namespace(job)}})
    return found
