"""Rules that keep a pod off every node which has the resources that it asks for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from shlex import join

from gpulab.documents import Obj, dig
from gpulab.hardware.resources import Resources
from gpulab.kube.objects import NODE, labels, name, namespace
from gpulab.observe import placement, selectors
from gpulab.observe.explanation import Explanation
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.usage import DEVICE_CLASS
from gpulab.support.text import some


def unknown_resource(asked: Iterable[str], snapshot: Snapshot) -> Explanation | None:
    """An extended resource that no node lists, not even with an amount of 0."""
    if not snapshot.all(NODE):  # the user may not list them
        return None
    listed = snapshot.derive(_listed) | snapshot.derive(from_devices)
    for resource in sorted(set(asked) - listed):
        if "/" in resource or "hugepages-" in resource:
            near = get_close_matches(resource, sorted(listed), n=1, cutoff=0.8)
            fix = f"ask for {near[0]}" if near else "drop the request, or install the device plugin"
            return Explanation(Reason.UNKNOWN_RESOURCE, f"no node lists {resource}: {fix}")
    return None


def _listed(snapshot: Snapshot) -> set[str]:
    nodes = (dig(node, "status", "allocatable", default={}) for node in snapshot.all(NODE))
    return {resource for offered in nodes for resource in offered}


def from_devices(snapshot: Snapshot) -> set[str]:
    """The resources that a scheduler can serve from DRA devices."""
    found = set()
    for each in snapshot.all(DEVICE_CLASS):
        found.add(f"deviceclass.resource.kubernetes.io/{name(each)}")
        found.add(dig(each, "spec", "extendedResourceName", default=""))
    return found


def by_rules(
    spec: Obj, equipped: Sequence[Obj], selected: Sequence[Obj], usable: Sequence[Obj]
) -> Explanation | None:
    """The rule that leaves a pod none of the nodes with its resources, if one does."""
    if equipped and not selected:
        return _by_selector(spec, equipped)
    return by_taint(spec, selected) if selected and not usable else None


def _by_selector(spec: Obj, nodes: Sequence[Obj]) -> Explanation:
    """None of these nodes matches the pod's selector or affinity."""
    lead = "no node with the requested resources"
    for key, value in (spec.get("nodeSelector") or {}).items():
        values = sorted({labels(node)[key] for node in nodes if key in labels(node)})
        if value not in values:
            other = f"select {key}={some(values, 'or')}"
            fix = other if values else f"drop {key} from the node selector"
            return Explanation(Reason.SELECTOR, f"{lead} has {key}={value}: {fix}")
    fix = "loosen the node selector or the node affinity"
    return Explanation(Reason.SELECTOR, f"{lead} matches every rule: {fix}")


def by_taint(spec: Obj, nodes: Sequence[Obj]) -> Explanation:
    """Each of these nodes has a taint that the pod does not tolerate."""
    barred = {name(node): selectors.untolerated(spec, node) for node in nodes}
    out_of_service = (selectors.CORDONED, selectors.NOT_READY)
    if down := [n for n, taints in barred.items() if all(t in out_of_service for t in taints)]:
        if cordoned := [node for node in down if barred[node] == [selectors.CORDONED]]:
            fix, command = f"uncordon {some(cordoned)}", join(("kubectl", "uncordon", *cordoned))
            return Explanation(Reason.TAINT, fix, command, outlook=Outlook.HELD)
        return Explanation(Reason.TAINT, f"make {some(down)} Ready again", outlook=Outlook.HELD)
    sets = Counter(
        tuple(selectors.taint_text(taint) for taint in taints if taint not in out_of_service)
        for taints in barred.values()
    )
    fewest = min(sets, key=lambda taints: (len(taints), -sets[taints]))
    return Explanation(Reason.TAINT, f"tolerate the taint {' and '.join(fewest)}")


def by_anti_affinity(
    pod: Obj, wanted: Resources, count: int, nodes: Sequence[Obj], snapshot: Snapshot
) -> Explanation | None:
    """Whether required anti-affinity, its own or other pods', leaves too few of the free nodes."""
    in_the_way: dict[tuple[str, str | None], list[Obj]] = {}
    for key, other in _conflicts(pod, snapshot):
        if node := snapshot.get(NODE, other["spec"]["nodeName"]):
            in_the_way.setdefault((key, labels(node).get(key)), []).append(other)
    alone_in = {term["topologyKey"] for term in _terms(pod) if _repels(term, pod, pod)}
    if not (keys := sorted({key for key, _ in in_the_way} | alone_in)):
        return None

    def blockers(node: Obj) -> list[Obj]:
        domains = ((key, labels(node)[key]) for key in keys if key in labels(node))
        return [other for domain in domains for other in in_the_way.get(domain, ())]

    def places(among: Sequence[Obj], when_empty: bool = False) -> int:
        rooms = (snapshot.derive(placement.rooms)[name(node)] for node in among)
        room = sum(placement.slots(wanted, r.when_empty if when_empty else r.free) for r in rooms)
        apart = (len({labels(node).get(key, name(node)) for node in among}) for key in alone_in)
        return min([room, *apart])

    with_room = sorted((node for node in nodes if places([node])), key=lambda n: len(blockers(n)))
    allowed = [node for node in with_room if not blockers(node)]
    if places(allowed) >= count:
        return None
    fix = f"make the anti-affinity on {some(keys)} preferred, not required"
    if places(nodes, when_empty=True) < count:
        return Explanation(Reason.ANTI_AFFINITY, fix, outlook=Outlook.NEVER)
    holders: list[Obj] = []
    for node in with_room[len(allowed) :]:
        if places(allowed) < count:
            allowed.append(node)
            holders += blockers(node)
    return Explanation(Reason.ANTI_AFFINITY, fix, holders=tuple(holders))


def _conflicts(pod: Obj, snapshot: Snapshot) -> Iterator[tuple[str, Obj]]:
    """Each placed pod that must not share a domain with this one, and the domain's label."""
    for term in _terms(pod):
        for placed in snapshot.derive(placement.pods_by_node).values():
            yield from ((term["topologyKey"], each) for each in placed if _repels(term, pod, each))
    for other, term in snapshot.derive(_placed_terms):
        if _repels(term, other, pod):
            yield term["topologyKey"], other


def _terms(pod: Obj) -> list[Obj]:
    return list(dig(pod, "spec", "affinity", "podAntiAffinity", selectors.REQUIRED, default=[]))


def _placed_terms(snapshot: Snapshot) -> list[tuple[Obj, Obj]]:
    placed = (pod for pods in snapshot.derive(placement.pods_by_node).values() for pod in pods)
    return [(pod, term) for pod in placed for term in _terms(pod)]


def _repels(term: Obj, owner: Obj, other: Obj) -> bool:
    """Of a namespace's labels, only the one with its name is known here."""
    space = namespace(other) or ""
    if "namespaceSelector" in term or term.get("namespaces"):
        named = {"kubernetes.io/metadata.name": space}
        by_label = selectors.selects(term.get("namespaceSelector"), named)
        in_scope = by_label or space in (term.get("namespaces") or ())
    else:
        in_scope = namespace(owner) == namespace(other)
    return in_scope and selectors.selects(term.get("labelSelector"), labels(other))
