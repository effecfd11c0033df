"""A namespace's LimitRanges: the defaults that they give a pod, and the pods that they forbid."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from gpulab.documents import Obj
from gpulab.hardware import resources
from gpulab.hardware.resources import Resources
from gpulab.kube.fields import LIMIT_RANGE
from gpulab.kube.objects import name, namespace
from gpulab.observe.explanation import Explanation, amount, figure, number
from gpulab.observe.reasons import Reason
from gpulab.observe.snapshot import Snapshot

_CONTAINERS = ("initContainers", "containers")


def _items(space: str | None, snapshot: Snapshot) -> Iterator[tuple[str, Obj]]:
    for limit_range in snapshot.in_namespace(LIMIT_RANGE, space):
        yield from ((name(limit_range), item) for item in limit_range["spec"].get("limits") or ())


def with_defaults(spec: Obj, space: str | None, snapshot: Snapshot) -> Obj:
    """A pod's spec, with the requests and limits that the API server fills in."""
    items = [item for _, item in _items(space, snapshot) if item["type"] == "Container"]

    def filled(container: Obj) -> Obj:
        stated = container.get("resources") or {}
        limits = stated.get("limits") or {}
        requests = limits | (stated.get("requests") or {})
        for item in items:
            limits = (item.get("default") or {}) | limits
            requests = (item.get("defaultRequest") or {}) | requests
        return container | {"resources": stated | {"limits": limits, "requests": requests}}

    return spec | {key: list(map(filled, spec[key])) for key in _CONTAINERS if spec.get(key)}


def violation(pod: Obj, snapshot: Snapshot) -> Explanation | None:
    """The first limit that forbids a pod, whose defaults are filled in."""
    for called, item in _items(namespace(pod), snapshot):
        if item["type"] == "Pod":
            parts = [(resources.limits(pod), resources.requests(pod))]
        elif item["type"] == "Container":
            stated = (c["resources"] for key in _CONTAINERS for c in pod["spec"].get(key) or ())
            parts = [(resources.parse(s["limits"]), resources.parse(s["requests"])) for s in stated]
        else:
            continue
        for limits, requests in parts:
            if found := next(_violations(called, item, limits, requests), None):
                return found
    return None


def _violations(
    called: str, item: Obj, limits: Resources, requests: Resources
) -> Iterator[Explanation]:
    source, each = f"LimitRange {called}", f"per {item['type'].lower()}"

    def beyond(resource: str, asked: Decimal, bound: Decimal, word: str) -> Explanation:
        ask, change = ("at least", "lower") if word == "min" else ("at most", "raise")
        fix = f"ask for {ask} {amount(resource, bound)} {each}, or {change} the {word} of {source}"
        text = f"{amount(resource, asked)} requested {each}, {word} {number(resource, bound)}"
        numbers = replace(figure(source, resource, asked, Decimal(0), bound), text=text)
        return Explanation(Reason.LIMIT_RANGE, fix, numbers=(numbers,))

    for resource, most in resources.parse(item.get("max") or {}).items():
        if resource not in limits:
            yield Explanation(
                Reason.LIMIT_RANGE, f"set a limit of {resource}, as {source} requires"
            )
        elif (asked := max(limits[resource], requests.get(resource, Decimal(0)))) > most:
            yield beyond(resource, asked, most, "max")
    for resource, least in resources.parse(item.get("min") or {}).items():
        if (asked := requests.get(resource, Decimal(0))) < least:
            yield beyond(resource, asked, least, "min")
    for resource, ratio in resources.parse(item.get("maxLimitRequestRatio") or {}).items():
        if not 0 < limits.get(resource, 0) <= requests.get(resource, 0) * ratio:
            fix = f"make the limit of {resource} at most {ratio} times its request, for {source}"
            yield Explanation(Reason.LIMIT_RANGE, fix)
    for resource, default in resources.parse(item.get("default") or {}).items():
        if (asked := requests.get(resource, Decimal(0))) > limits[resource]:
            yield beyond(resource, asked, default, "default limit")
