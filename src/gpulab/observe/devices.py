"""DRA devices as a resource of their nodes, for the classes whose devices can simply be counted."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal

from gpulab.documents import Obj, dig
from gpulab.hardware.resources import Resources, allocatable
from gpulab.kube.objects import POD, Kind, ended, name, namespace, uid
from gpulab.observe.snapshot import Snapshot

_API = "resource.k8s.io/v1"
DEVICE_CLASS = Kind(_API, "DeviceClass")
RESOURCE_CLAIM = Kind(_API, "ResourceClaim")
RESOURCE_SLICE = Kind(_API, "ResourceSlice")
#: What kube-scheduler says of a node that lacks the devices.
REFUSAL = re.compile(r'"cannot allocate all claims(\. still not schedulable)?"')

#: The only form of CEL that gpulab evaluates, alone or joined by `&&`.
_COMPARISON = re.compile(
    r"""\s*device\.(?:driver|attributes\[["'](?P<domain>[\w.-]+)["']\]\.(?P<key>\w+))"""
    r"""\s*==\s*["'](?P<value>[\w .:-]*)["']\s*"""
)
#: The most devices that Kubernetes allocates to one claim.
_MOST = 32
#: A device's driver, pool and name.
_Key = tuple[str, str, str]


def resource_of(device_class: str) -> str:
    """As a ResourceQuota names it."""
    return f"{device_class}.deviceclass.resource.k8s.io/devices"


class Stock:
    """Get one with `snapshot.derive(Stock)`. A class that is not in `counted` is in none of it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.counted: set[str] = set()
        #: By the name of a node, and by the UID of a pod.
        self.offered = defaultdict[str, dict[str, Decimal]](dict)
        self.held = defaultdict[str, dict[str, Decimal]](dict)
        if not all(map(snapshot.has_read, (RESOURCE_SLICE, RESOURCE_CLAIM))):
            return
        holders = dict(_holders(snapshot))
        for found in snapshot.all(DEVICE_CLASS):
            if (members := _members(found, snapshot)) is None:
                continue
            pods = [holders[key] for key in members.keys() & holders.keys()]
            if None not in pods:
                self.counted.add(resource := resource_of(name(found)))
                for amounts, keys in ((self.offered, members.values()), (self.held, pods)):
                    for key, count in Counter(keys).items():
                        amounts[str(key)][resource] = Decimal(count)

    def __bool__(self) -> bool:
        return bool(self.counted)

    def beside(self, node: Obj) -> Resources:
        """A node's allocatable resources, and its devices."""
        return {**allocatable(node), **self.offered.get(name(node), {})}


def _holders(snapshot: Snapshot) -> Iterator[tuple[_Key, str | None]]:
    """Each allocated device, with the UID of the one placed pod whose end frees it, if any."""
    for claim in snapshot.all(RESOURCE_CLAIM):
        users = dig(claim, "status", "reservedFor", default=[])
        pod = snapshot.get(POD, users[0]["name"], namespace(claim)) if len(users) == 1 else None
        is_placed = pod and pod["spec"].get("nodeName") and not ended(pod)
        holder = uid(pod) if pod and is_placed and uid(pod) == users[0].get("uid") else None
        for result in dig(claim, "status", "allocation", "devices", "results", default=[]):
            if not result.get("adminAccess"):
                yield (result["driver"], result["pool"], result["device"]), holder


def _members(device_class: Obj, snapshot: Snapshot) -> dict[_Key, str] | None:
    """The node of each device of a class. None unless each is whole, and on one node."""
    selectors = dig(device_class, "spec", "selectors", default=[])
    parts = [
        p for each in selectors for p in dig(each, "cel", "expression", default="").split("&&")
    ]
    if len(tests := list(filter(None, map(_COMPARISON.fullmatch, parts)))) < len(parts):
        return None
    slices, members = [each["spec"] for each in snapshot.all(RESOURCE_SLICE)], {}
    pools = Counter((s["driver"], s["pool"]["name"], s["pool"].get("generation")) for s in slices)
    generations = Counter(pool[:2] for pool in pools)
    for spec in slices:
        pool, about = (spec["driver"], spec["pool"]["name"]), spec["pool"]
        is_whole = pools[*pool, about.get("generation")] == about.get("resourceSliceCount")
        for device in spec.get("devices") or ():
            answers = {_passes(test, spec["driver"], device) for test in tests}
            if False in answers:
                continue
            is_plain = device.keys() <= {"name", "attributes", "capacity"} and "nodeName" in spec
            if None in answers or not (is_plain and is_whole and generations[pool] == 1):
                return None
            members[*pool, device["name"]] = spec["nodeName"]
    return members


def _passes(test: re.Match[str], driver: str, device: Obj) -> bool | None:
    """None where the device has no such text, which is an error to the scheduler."""
    if not test["key"]:
        return driver == test["value"]
    keys = [f"{test['domain']}/{test['key']}", *[test["key"]] * (test["domain"] == driver)]
    texts = [text for key in keys if (text := dig(device, "attributes", key, "string"))]
    return bool(texts[0] == test["value"]) if texts else None


def asked(pod: Obj, entry: Obj, snapshot: Snapshot) -> Resources | None:
    """What one of a pod's `resourceClaims` asks of its node. None unless that is a plain count.

    Only kube-scheduler is known to need no more than that.
    """
    statuses = dig(pod, "status", "resourceClaimStatuses", default=[])
    made = next((s.get("resourceClaimName") for s in statuses if s["name"] == entry["name"]), None)
    claim = snapshot.get(RESOURCE_CLAIM, made, namespace(pod))
    if not claim or pod["spec"].get("schedulerName") != "default-scheduler":
        return None
    wanted, counts = dig(claim, "spec", "devices", default={}), Counter[str]()
    if dig(claim, "status", "allocation") or wanted.get("constraints"):
        return None
    for request in wanted.get("requests") or ():
        exact = {"allocationMode": "ExactCount", "count": 1} | request.get("exactly", {})
        resource = resource_of(exact.pop("deviceClassName", ""))
        counts[resource] += exact.pop("count")
        if (
            exact != {"allocationMode": "ExactCount"}
            or resource not in snapshot.derive(Stock).counted
        ):
            return None
    return {r: Decimal(n) for r, n in counts.items()} if counts.total() <= _MOST else None
