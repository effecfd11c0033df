"""Rules that keep a pod off every node which has the resources that it asks for."""

from collections.abc import Iterable
from difflib import get_close_matches

from gpulab.documents import Obj, dig
from gpulab.kube.objects import name
from gpulab.observe import selectors
from gpulab.observe.explanation import Explanation
from gpulab.observe.nodes import Names, Nodes
from gpulab.observe.reasons import Outlook, Reason
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.usage import DEVICE_CLASS
from gpulab.support.text import some


def unknown_resource(asked: Iterable[str], snapshot: Snapshot) -> Explanation | None:
    """An extended resource that no node lists, not even with an amount of 0."""
    if not (nodes := snapshot.derive(Nodes)).all:  # the user may not list them
        return None
    listed = nodes.offering.keys() | snapshot.derive(from_devices)
    for resource in sorted(set(asked) - listed):
        if "/" in resource or "hugepages-" in resource:
            near = get_close_matches(resource, sorted(listed), n=1, cutoff=0.8)
            fix = f"ask for {near[0]}" if near else "drop the request, or install the device plugin"
            return Explanation(Reason.UNKNOWN_RESOURCE, f"no node lists {resource}: {fix}")
    return None


def from_devices(snapshot: Snapshot) -> set[str]:
    """The resources that a scheduler can serve from DRA devices."""
    found = set()
    for each in snapshot.all(DEVICE_CLASS):
        found.add(f"deviceclass.resource.kubernetes.io/{name(each)}")
        found.add(dig(each, "spec", "extendedResourceName", default=""))
    return found


def by_rules(spec: Obj, equipped: Names, nodes: Nodes) -> Explanation | None:
    """The rule that leaves a pod none of the `equipped` nodes, if its selector or a taint does."""
    selected = equipped & nodes.selected(spec)
    if equipped and not selected:
        return _by_selector(spec, equipped, nodes)
    if selected and selected.isdisjoint(nodes.tolerated(spec)):
        return by_taint(spec, selected, nodes)
    return None


def _by_selector(spec: Obj, equipped: Names, nodes: Nodes) -> Explanation:
    lead = "no node with the requested resources"
    for key, value in (spec.get("nodeSelector") or {}).items():
        if equipped.isdisjoint(nodes.labelled(key, [value])):
            values = sorted(v for v, there in nodes.domains(key).items() if there & equipped)
            other = f"select {key}={some(values, 'or')}"
            fix = other if values else f"drop {key} from the node selector"
            return Explanation(Reason.SELECTOR, f"{lead} has {key}={value}: {fix}")
    fix = "loosen the node selector or the node affinity"
    return Explanation(Reason.SELECTOR, f"{lead} matches every rule: {fix}")


def by_taint(spec: Obj, barred: Names, nodes: Nodes) -> Explanation:
    """Each of these nodes has a taint that the pod does not tolerate."""
    lasting = [
        ([taint for taint in taints if not selectors.is_out_of_service(taint)], names)
        for taints, names in nodes.barriers(spec, barred)
    ]
    taints, names = min(lasting, key=lambda each: (len(each[0]), -len(each[1])))
    if not taints:
        return Explanation(Reason.TAINT, return_to_service(names, nodes), outlook=Outlook.HELD)
    texts = " and ".join(map(selectors.taint_text, taints))
    return Explanation(Reason.TAINT, f"tolerate the taint {texts}")


def only_cordoned(names: Names, nodes: Nodes) -> bool:
    """Whether a cordon is all that keeps each of these nodes out of service."""
    taints = (taint for found, _ in nodes.barriers({}, names) for taint in found)
    return all(t == selectors.CORDONED for t in taints if selectors.is_out_of_service(t))


def return_to_service(names: Names, nodes: Nodes) -> str:
    listed = some(sorted(names))
    return f"uncordon {listed}" if only_cordoned(names, nodes) else f"make {listed} Ready again"
