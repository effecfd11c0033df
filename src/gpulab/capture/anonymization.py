"""Replacing every name in a capture, so that it schedules as before and names nobody."""

import re
from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from string import ascii_lowercase
from typing import Any

from gpulab.capture.allow_list import CAPTURABLE, known_key, schema
from gpulab.capture.device_words import PUBLIC_NAMES, is_public, without_private_selectors
from gpulab.capture.fixed_words import is_fixed_word
from gpulab.capture.images import ANONYMOUS_PREFIX
from gpulab.capture.model import UNKNOWN, Capture, CapturedWorkload, NotCopied, in_order
from gpulab.components import registry
from gpulab.documents import Obj, dig
from gpulab.documents.files import collector_paused
from gpulab.kube.fields import Role, Schema, walk
from gpulab.kube.objects import POD, STATEFUL_SET, Kind, Ref, name, namespace, owners
from gpulab.observe.claims import CLAIM, NO_PROVISIONER, ephemeral_claim
from gpulab.observe.snapshot import Snapshot

#: The names that Kubernetes gives a meaning.
_RESERVED = (
    *("", "true", "false", "default", "default-scheduler", "nvidia"),
    *("kube-public", "kube-node-lease", "system-cluster-critical", "system-node-critical"),
    *(NO_PROVISIONER, *PUBLIC_NAMES),
)
_PUBLIC_GROUP = re.compile(
    r"|apps|batch|policy|(.+\.)?(k8s\.io|x-k8s\.io|kubeflow\.org|ray\.io|codeflare\.dev|grove\.io"
    r"|argoproj\.io|knative\.dev|kserve\.io)"
)
#: The resources, and the quotas on them, that have the name of a class in them.
_OF_CLASS = re.compile(
    r"(.+)\.deviceclass\.resource\.k8s\.io/devices|deviceclass\.resource\.kubernetes\.io/(.+)"
    r"|(.+)\.storageclass\.storage\.k8s\.io/(?:requests\.storage|persistentvolumeclaims)"
)
#: The domains that stay. A device plugin or an administrator may name a resource in any of them.
_OF_SCHEDULERS = "|".join(each.vendor_names.domains for each in CAPTURABLE.values())
_VENDOR = re.compile(rf"rdma|(gpu\.)?(nvidia|amd|intel)\.com|kubernetes\.io|{_OF_SCHEDULERS}")
_DEVICE = re.compile(
    r"gpus?(\.shared)?|mig-[\d.cg]+b(\.me)?(\.shared)?|i915|(batch|mid)-(cpu|memory)"
    r"|v?gpu[-.](number|cores|memory(-percentage)?)"
)
_RESOURCE = re.compile(r"(requests\.|limits\.|)(.*?)(?:/(.*))?", re.DOTALL)
_BUILT_IN_RESOURCE = re.compile(
    r"cpu|memory|gpu|pods|(ephemeral-)?storage|hugepages-\d+[KMG]i|services(\.(loadbalancer|nodeport)s)?"
    r"|secrets|configmaps|persistentvolumeclaims|replicationcontrollers|resourcequotas"
)
#: What plugins read in their arguments, though a label or a queue may be called the same.
_SETTING = re.compile(r"-?\d+(\.\d+)?|resources|type|weight|enable|policy|binpack|spread")
_PLUGINS = [each.plugins for each in CAPTURABLE.values() if each.plugins]
#: The labels that only describe hardware. No scheduler gives their values a meaning.
_DESCRIPTIVE = re.compile(r".*(instance-type|gke-accelerator|gpu\.(product|family))")
_NUMBERS_AND_UIDS = r"(?:-\d{1,9}|-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})*"
_UPSTREAM_VERSION = re.compile(r"v?\d+\.\d+(\.\d+)?(-(alpha|beta|rc)[.\d]*)?")


@collector_paused()
def anonymized(capture: Capture) -> Capture:
    capture = without_private_selectors(capture)
    cluster = Snapshot.of(capture.objects)
    for scheduler in CAPTURABLE.values():
        objects = (scheduler.expand_name_patterns(obj, cluster) for obj in capture.objects)
        capture = replace(capture, objects=tuple(objects))
    reserved = {*_RESERVED, *registry.system_namespaces()}
    reserved.update(each for s in capture.schedulers for each in CAPTURABLE[s.name].reserved_names)

    # The first pass only finds the names, since each one's replacement depends on all the others.
    renamer = _Renamer(capture, reserved)
    _renamed(capture, renamer)
    renamer.replacements = replacements(renamer.seen, reserved)
    schedulers = (
        replace(
            each,
            configuration=CAPTURABLE[each.name].expand_resource_prefixes(
                each.configuration, renamer.resources
            ),
        )
        if each.configuration
        else each
        for each in capture.schedulers
    )
    return _renamed(replace(capture, schedulers=tuple(schedulers)), renamer)


def replacements(names: Collection[str], reserved: Collection[str]) -> dict[str, str]:
    """A new name for each that is not reserved. They sort, among all, as the old ones did."""
    fixed = sorted({"", *(each for each in names if each in reserved)})
    width, made = len(str(len(names))), {}
    for number, old in enumerate(sorted(each for each in names if each not in reserved), 1):
        at = bisect(fixed, old)
        low, high = fixed[at - 1], fixed[at] if at < len(fixed) else "~"
        made[old] = f"{_start_between(low, high)}{number:0{width}}"
    return made


@cache
def _start_between(low: str, high: str) -> str:
    """A short text that sorts between two names, whatever digits follow it."""
    stems = (low[:length] for length in range(len(low) + 1))
    starts = [*(stem + letter for stem in stems for letter in f"n{ascii_lowercase}"), f"{low}-"]
    return next((start for start in starts if low < f"{start}0" and f"{start}:" < high), "n")


class _Renamer:
    """Visits each field that may hold a name. Until it has replacements, it changes nothing."""

    def __init__(self, capture: Capture, reserved: Collection[str]) -> None:
        self.seen: set[str] = set()
        self.resources: set[str] = set()
        #: The words that were replaced in fields where a scheduler may give them a meaning.
        self.unknown_words: set[str] = set()
        self.replacements: dict[str, str] = {}
        self._reserved = reserved
        self._images: dict[str, int] = {}
        self._uids: set[str] = set()
        #: The keys whose values some selector compares as numbers.
        self._numeric: set[str] = set()
        self._derived = dict(filter(None, map(_derivation, capture.everything())))
        self._derived.update(_derived_claims(Snapshot.of(capture.everything())))

    def __call__(self, role: Role, value: Any, parent: Obj) -> Any:
        match role:
            case Role.NAME:
                return self.name(value)
            case Role.PLAIN:
                is_condition = parent.keys() >= {"type", "status"}
                return self._plain(value, has_meaning=not is_condition)
            case Role.IMAGE:
                return f"{ANONYMOUS_PREFIX}{self._images.setdefault(value, len(self._images) + 1)}"
            case Role.REQUEST:
                return "/".join(map(self.name, value.split("/")))
            case Role.ATTRIBUTE:
                domain, slash, last = value.rpartition("/")
                last = last if is_public(last) else re.sub(r"\W", "_", self.name(last))
                return self.name(domain) + slash + last
            case Role.ATTRIBUTE_VALUE:
                return value if is_public(value) else self.name(value)
            case Role.UID:
                self._uids.add(value)
            case Role.KEY | Role.OWN_KEY:
                return self.key(value)
            case Role.VALUE:
                return self._value(value, parent)
            case Role.RESOURCE:
                self.resources.add(value)
                return self._resource(value)
            case Role.TEXT:
                return re.sub(r"[\w.-]+(/[\w.-]+)?", lambda word: self._word(word[0]), value)
            case Role.TYPED:
                kind = self.kind(Kind.of(value))
                return value | {"apiVersion": kind.api_version, "kind": kind.name}
        return value

    def name(self, old: str) -> str:
        if old in self._derived and old not in self._reserved:
            before, owner, middle, after = self._derived[old]
            return before + self.name(owner) + (middle and f"-{self.name(middle)}") + after
        self.seen.add(old)
        return self.replacements.get(old, old)

    def key(self, old: str) -> str:
        if (known := known_key(old)) is None:
            return f"example.com/{self.name(old)}" if "/" in old else self.name(old)
        if known.name_at is None:
            return old
        start, end = known.name_at
        return old[:start] + self.name(old[start:end]) + old[end:]

    def kind(self, old: Kind) -> Kind:
        if _PUBLIC_GROUP.fullmatch(old.group) or _is_a_schedulers(old.group):
            return old
        return Kind(
            f"{self.name(old.group)}.example/v1", self.name(old.name).title().replace("-", "")
        )

    def _value(self, old: str, parent: Obj) -> str:
        key = parent.get("key") or ""
        if parent.get("operator") in ("Gt", "Lt"):
            self._numeric.add(key)
        role = known.role if (known := known_key(key)) else Role.NAME
        if role is Role.KEY:
            return self.key(old)
        if role is Role.SELECTOR:
            pairs = (map(str.strip, pair.partition("=")) for pair in old.split(",") if pair.strip())
            return ",".join(self.key(k) + is_ + self._value(v, {"key": k}) for k, is_, v in pairs)
        if old in self._uids or (key in self._numeric and old.isdecimal()):
            return old
        if role is Role.PLAIN:
            return self._plain(old, has_meaning=not _DESCRIPTIVE.fullmatch(key))
        if key.endswith(("/zone", "/region")) and "__" in old:  # a volume that is in several
            return "__".join(map(self.name, old.split("__")))
        return re.sub(r"[^,;/\s]+", lambda part: self.name(part[0]), old)

    def _plain(self, old: str, *, has_meaning: bool) -> str:
        """A site can put a name in a field that should have one of an API's fixed words."""
        parts = [part.strip() for part in old.split(",")]
        if is_fixed_word(old) or any(all(map(plugins.has, parts)) for plugins in _PLUGINS):
            return old
        if has_meaning:
            self.unknown_words.add(old)
        return re.sub(r"\W", "", self.name(old))  # as a condition's reason must be

    def _resource(self, old: str) -> str:
        use, domain, rest = _RESOURCE.fullmatch(old).groups()  # type: ignore[union-attr]
        if domain == "count" and rest:
            plural, dot, group = rest.partition(".")
            public = self.kind(Kind(f"{group}/v1", plural)).name == plural
            public = public if dot else bool(_BUILT_IN_RESOURCE.fullmatch(plural))
            return old if public else f"count/{self.name(rest)}"
        if found := _OF_CLASS.fullmatch(bare := old.removeprefix(use)):
            start, end = found.span(found.lastindex or 0)
            return use + bare[:start] + self.name(bare[start:end]) + bare[end:]
        if rest is None and _BUILT_IN_RESOURCE.fullmatch(domain):
            return old
        if _VENDOR.fullmatch(domain):
            return (
                old if not rest or _DEVICE.fullmatch(rest) else f"{use}{domain}/{self.name(rest)}"
            )
        return f"{use}{self.name(domain)}.example" + ("" if rest is None else f"/{self.name(rest)}")

    def _word(self, old: str) -> str:
        """In a setting, only what is a name, a key or a resource elsewhere is replaced."""
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", old))):
            if old[start:] in self.resources:
                return old[:start] + self._resource(old[start:])
        for plugins in _PLUGINS:
            if "/" not in old and (found := re.fullmatch(f"{plugins.keys}|{plugins.words}", old)):
                if zone := found.groupdict().get("name"):
                    return old.removesuffix(zone) + self.name(zone)
                return old
        if "/" in old:
            return self.key(old) if known_key(old) or old in self.seen else self._resource(old)
        fixed = _BUILT_IN_RESOURCE.fullmatch(old) or _SETTING.fullmatch(old) or is_fixed_word(old)
        return old if fixed else self.replacements.get(old, old)


def _is_a_schedulers(domain: str) -> bool:
    return any(scheduler.vendor_names.owns(domain) for scheduler in registry.schedulers().values())


def _derivation(obj: Obj) -> tuple[str, tuple[str, str, str, str]] | None:
    """A name that is made from its owner's, in parts. Controllers find objects by such names."""
    for owner in owners(obj)[:1]:
        before, found, rest = name(obj).partition(owner["name"])
        parts = re.fullmatch(rf"(?:-(.+?))??({_NUMBERS_AND_UIDS})", rest)
        if (
            found
            and parts
            and (before or rest)
            and before in ("", "pg-", f"{owner['kind'].lower()}-")
        ):
            return name(obj), (before, found, parts[1] or "", parts[2])
    return None


def _derived_claims(cluster: Snapshot) -> Iterator[tuple[str, tuple[str, str, str, str]]]:
    """The same for the claims of ephemeral volumes, and those of a StatefulSet's templates."""
    for pod in cluster.all(POD):
        for volume in pod["spec"].get("volumes", ()):
            if "ephemeral" in volume and "name" in volume:
                yield ephemeral_claim(pod, volume), ("", name(pod), volume["name"], "")
    stems = {
        (namespace(owner), f"{called}-{name(owner)}"): (called, name(owner))
        for owner in cluster.all(STATEFUL_SET)
        for template in dig(owner, "spec", "volumeClaimTemplates", default=[])
        if (called := dig(template, "metadata", "name"))
    }
    for claim in cluster.all(CLAIM):
        stem, _, number = name(claim).rpartition("-")
        if number.isdecimal() and (parts := stems.get((namespace(claim), stem))):
            yield name(claim), ("", *parts, f"-{number}")


def _renamed(capture: Capture, renamer: _Renamer) -> Capture:
    def part(value: Any, fields: Schema) -> Any:
        return value and walk(value, fields, renamer, {})

    def objects(found: Iterable[Obj]) -> tuple[Obj, ...]:
        return tuple(part(obj, schema(Kind.of(obj))) for obj in found)

    workloads = (_workload(workload, renamer, objects) for workload in capture.workloads)
    renamed = replace(
        capture,
        anonymized=True,
        dropped_labels=capture.dropped_labels
        and tuple(sorted(map(renamer.key, capture.dropped_labels))),
        kubernetes=_version(capture.kubernetes),
        objects=tuple(in_order(objects(capture.objects))),
        other_pods=tuple(in_order(objects(capture.other_pods))),
        workloads=tuple(sorted(workloads, key=lambda each: (each.namespace, each.name))),
        schedulers=tuple(
            replace(
                each,
                version=_version(each.version),
                namespace=part(each.namespace, Role.NAME),
                configuration=part(each.configuration, CAPTURABLE[each.name].configuration_fields),
                flags=part(each.flags, CAPTURABLE[each.name].flag_fields),
            )
            for each in capture.schedulers
        ),
    )
    left_out = set(map(_without_names, capture.left_out))
    if words := len(renamer.unknown_words):
        why = "they may be names, so they were replaced"
        left_out.add(NotCopied(f"values of settings that gpulab does not know ({words})", why))
    return replace(renamed, left_out=tuple(sorted(left_out)))


def _without_names(omission: NotCopied) -> NotCopied:
    what, why = omission.what, omission.why.partition(": ")[0]
    if why == UNKNOWN:
        what = re.sub(r"(?s).*( of a |, in )", r"something\1", what)
    return replace(omission, what=what, why=why)


def _workload(
    workload: CapturedWorkload, renamer: _Renamer, objects: Callable[..., tuple[Obj, ...]]
) -> CapturedWorkload:
    root, space = workload.root, renamer.name(workload.namespace)
    # A replica that has no pod is called after its owner, with a number.
    number = re.fullmatch(rf"{re.escape(root.name)}(-\d+)", workload.name)
    numbered = number and workload.name not in map(name, workload.pods)
    return replace(
        workload,
        namespace=space,
        name=renamer.name(root.name) + number[1]
        if number and numbered
        else renamer.name(workload.name),
        queue=workload.queue and renamer.name(workload.queue),
        root=Ref(renamer.kind(root.kind), renamer.name(root.name), space),
        owners=objects(workload.owners),
        pods=objects(workload.pods),
        records=objects(workload.records),
    )


def _version(tag: str | None) -> str | None:
    """Without what a vendor or a private build adds."""
    return found[0] if (found := _UPSTREAM_VERSION.match(tag or "")) else None
