"""The graph of owner references: up from an object to its root, and down to its dependents."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from gpulab.documents import Obj
from gpulab.kube.objects import DAEMON_SET, NODE, Kind, annotations_of, namespace, owners, uid

#: From an object to the owner to follow, or None at the top.
Parent = Callable[[Obj], Obj | None]
#: A pod that one of these owns stays on its node for as long as the node exists.
NODE_BOUND_OWNERS = (DAEMON_SET, NODE)
#: The annotation of such a pod in a copy of a cluster, which lacks its owner.
NODE_BOUND = "gpulab.dev/node-bound"


def parent_among(by_uid: Callable[[str], Obj | None]) -> Parent:
    """Follows the first owner that `by_uid` finds."""

    def parent(obj: Obj) -> Obj | None:
        for reference in owners(obj):
            if found := by_uid(reference["uid"]):
                return found
        return None

    return parent


def owner_chain(obj: Obj, parent: Parent) -> list[Obj]:
    """The object, then each owner above it. A circle of references ends the chain."""
    chain = [obj]
    while (above := parent(chain[-1])) and all(uid(above) != uid(link) for link in chain):
        chain.append(above)
    return chain


def dependents(
    roots: Iterable[str],
    objects: Iterable[Obj],
    owner_stays: Callable[[Obj, Obj], bool] = lambda _reference, _obj: False,
) -> dict[str, str]:
    """From the UID of each root, and of all that it owns directly or not, to that root's UID.

    An object is left out if `owner_stays` holds for an owner of it that is not in the result,
    as garbage collection spares it.
    """
    owned = defaultdict(list)
    for obj in objects:
        for reference in owners(obj):
            owned[reference["uid"]].append(obj)
    root_of = {root: root for root in roots}
    unvisited = list(root_of)
    while unvisited:
        parent = unvisited.pop()
        for obj in owned[parent]:
            others = (each for each in owners(obj) if each["uid"] not in root_of)
            if uid(obj) not in root_of and not any(owner_stays(each, obj) for each in others):
                root_of[uid(obj)] = root_of[parent]
                unvisited.append(uid(obj))
    return root_of


def is_node_bound(obj: Obj) -> bool:
    """Whether a DaemonSet owns it, or a Node, as it does a static pod."""
    marked = NODE_BOUND in annotations_of(obj)
    return marked or any(Kind.of(reference) in NODE_BOUND_OWNERS for reference in owners(obj))


def owner_stub(reference: Obj, dependent: Obj) -> Obj:
    """An object to stand for an owner that is known only by a dependent's reference to it."""
    metadata = {
        "name": reference["name"],
        "namespace": namespace(dependent),
        "uid": reference["uid"],
        "creationTimestamp": dependent["metadata"]["creationTimestamp"],
    }
    return {"apiVersion": reference["apiVersion"], "kind": reference["kind"], "metadata": metadata}
