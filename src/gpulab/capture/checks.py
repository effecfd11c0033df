"""Checks of a capture's files, which people edit and merge. Each raises ValueError."""

from collections.abc import Hashable
from dataclasses import fields, replace
from typing import TypeVar

from gpulab.capture.allowed import CAPTURABLE, CLUSTER_FIELDS, check_object
from gpulab.capture.model import Capture, CapturedScheduler, CapturedWorkload, NotCopied
from gpulab.capture.pruning import dropped_fields
from gpulab.documents import Obj
from gpulab.errors import unknown
from gpulab.kube.fields import TIME, unchanged, walk
from gpulab.kube.objects import POD, Kind, Ref, uid
from gpulab.validation import parser

T = TypeVar("T")


def checked_head(body: Obj) -> Capture:
    """A capture with no objects or workloads yet."""
    lists = {"schedulers": CapturedScheduler, "left_out": NotCopied}
    parts: Obj = {
        key: [_build(kind, item) for item in _parsed(list[Obj], body.get(key, []), key)]
        for key, kind in lists.items()
    }
    capture = _build(Capture, body | parts)
    walk(body, {"time": TIME}, unchanged, {})
    for scheduler in capture.schedulers:
        if (known := CAPTURABLE.get(scheduler.name)) is None:
            raise ValueError(unknown("scheduler", scheduler.name, CAPTURABLE))
        whole = {"configuration": scheduler.configuration, "flags": scheduler.flags}
        schema = {"configuration": known.configuration_fields, "flags": known.flag_fields}
        _check_all_kept(whole, walk(whole, schema, unchanged, {}), scheduler.name)
    return capture


def checked_workload(body: object) -> CapturedWorkload:
    if not isinstance(body, dict) or not isinstance(root := body.get("root"), dict):
        raise ValueError("a workload must be a mapping with a 'root'")
    kind = {"api_version": root.get("apiVersion"), "name": root.get("kind")}
    ref = {"kind": kind, "name": root.get("name"), "namespace": body.get("namespace")}
    workload = _build(CapturedWorkload, body | {"root": ref})
    walk(body, {"created": TIME, "started": TIME}, unchanged, {})
    workload = replace(
        workload,
        pods=tuple(map(checked_pod, workload.pods)),
        owners=tuple(map(_checked, workload.owners)),
        records=tuple(map(_checked, workload.records)),
    )
    if workload.root not in map(Ref.of, workload.objects):
        raise ValueError(f"{workload.key} lacks its root, {workload.root}")
    return workload


def checked_cluster_object(body: object) -> Obj:
    if (kind := Kind.of(obj := _checked(body))) not in CLUSTER_FIELDS:
        raise ValueError(f"a capture has no {kind.name} of {kind.api_version} here")
    return obj


def checked_pod(body: object) -> Obj:
    if Kind.of(pod := _checked(body)) != POD:
        raise ValueError(f"{Ref.of(pod)} must be a Pod")
    return pod


class Duplicates:
    """Finds a document that was copied, and not given a name and UIDs of its own."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._by_uid: dict[str, Ref] = {}

    def check_object(self, obj: Obj) -> Obj:
        self._once(ref := Ref.of(obj), str(ref))
        return obj

    def check_workload(self, workload: CapturedWorkload) -> CapturedWorkload:
        # A replica that has no pod is called after its owner, so it may share a pod's name.
        pods = tuple(map(uid, workload.pods))
        self._once((workload.root, workload.name, pods), f"the workload {workload.key}")
        for pod in workload.pods:
            self.check_object(pod)
        for obj in workload.objects:
            if (first := self._by_uid.setdefault(uid(obj), ref := Ref.of(obj))) != ref:
                raise ValueError(f"{ref} has the same metadata.uid as {first}")
        return workload

    def _once(self, key: Hashable, what: str) -> None:
        if key in self._seen:
            raise ValueError(f"{what} is there twice")
        self._seen.add(key)


def _checked(body: object) -> Obj:
    """The object without its nulls, such as the `labels:` that stays when the last one goes."""
    if not isinstance(body, dict):
        raise ValueError("expected a Kubernetes object")
    if (kept := check_object(body)) != body:
        only_metadata_kept = Kind.of(body) not in CLUSTER_FIELDS and "spec" not in kept
        if only_metadata_kept and (path := next(dropped_fields(body, kept, ""), None)):
            raise ValueError(f"a capture has no {body['kind']} with {path[1:]}")
        _check_all_kept(body, kept, Ref.of(body))
    if not kept["metadata"].keys() >= {"uid", "creationTimestamp"}:
        raise ValueError(f"{Ref.of(body)} needs metadata.uid and metadata.creationTimestamp")
    return kept


def _check_all_kept(whole: Obj, kept: Obj, where: object) -> None:
    if path := next(dropped_fields(whole, kept, ""), None):
        raise ValueError(f"in {where}, {path[1:]} is not a field that a capture has")


def _build(kind: type[T], body: Obj) -> T:
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    if extra := body.keys() - known:
        raise ValueError(unknown("key", min(extra), known))
    return _parsed(kind, body)


def _parsed(kind: type[T], value: object, *where: str) -> T:
    from pydantic import ValidationError

    try:
        return parser(kind)(value)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, (*where, *first['loc'])))}: {first['msg']}") from None
