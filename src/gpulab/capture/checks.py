"""Checks of a capture's files, which people edit and merge. Each raises ValueError."""

from dataclasses import fields
from datetime import datetime
from typing import Any, TypeVar

from gpulab.capture.allowed import CAPTURING, CLUSTER_FIELDS, check_object
from gpulab.capture.model import Capture, CapturedScheduler, CapturedWorkload, Omission
from gpulab.capture.pruning import dropped_fields
from gpulab.documents import Obj
from gpulab.errors import unknown
from gpulab.kube.fields import unchanged, walk
from gpulab.kube.objects import POD, Kind, Ref
from gpulab.validation import parser

T = TypeVar("T")


def checked_head(body: Obj) -> Capture:
    """A capture with no objects or workloads yet."""
    lists = {"schedulers": CapturedScheduler, "left_out": Omission}
    parts: Obj = {
        key: [_build(kind, item) for item in _parsed(list[Obj], body.get(key, []), key)]
        for key, kind in lists.items()
    }
    capture = _build(Capture, body | parts)
    _check_time("time", capture.time)
    for scheduler in capture.schedulers:
        if scheduler.name not in CAPTURING:
            raise ValueError(unknown("scheduler", scheduler.name, CAPTURING))
        schema = CAPTURING[scheduler.name].configuration_fields
        walk(scheduler.configuration or {}, schema, unchanged, {})
    return capture


def checked_workload(body: object) -> CapturedWorkload:
    if not isinstance(body, dict) or not isinstance(root := body.get("root"), dict):
        raise ValueError("a workload must be a mapping with a 'root'")
    kind = {"api_version": root.get("apiVersion"), "name": root.get("kind")}
    ref = {"kind": kind, "name": root.get("name"), "namespace": body.get("namespace")}
    workload = _build(CapturedWorkload, body | {"root": ref})
    _check_time("created", workload.created)
    _check_time("started", workload.started)
    for pod in workload.pods:
        checked_pod(pod)
    for obj in (*workload.owners, *workload.records):
        _checked(obj)
    if workload.root not in map(Ref.of, workload.objects):
        raise ValueError(f"{workload.key} lacks its root, {workload.root}")
    return workload


def checked_cluster_object(body: object) -> Obj:
    if (kind := Kind.of(obj := _checked(body))) not in CLUSTER_FIELDS:
        raise ValueError(f"a capture has no {kind.name} of {kind.api_version} here")
    return obj


def checked_pod(body: object) -> Obj:
    if Kind.of(pod := _checked(body)) != POD or not pod.get("spec", {}).get("containers"):
        raise ValueError(f"{Ref.of(pod)} must be a Pod with containers")
    return pod


def _checked(body: object) -> Obj:
    if not isinstance(body, dict):
        raise ValueError("expected a Kubernetes object")
    if (kept := check_object(body)) != body:
        path = next(dropped_fields(body, kept, ""), "a null").lstrip(".")
        if Kind.of(body) in CLUSTER_FIELDS or "spec" in kept:
            raise ValueError(f"in {Ref.of(body)}, {path} is not a field that a capture has")
        raise ValueError(f"a capture has no {body['kind']} with {path}")
    if not body["metadata"].keys() >= {"uid", "creationTimestamp"}:
        raise ValueError(f"{Ref.of(body)} needs metadata.uid and metadata.creationTimestamp")
    _check_time("creationTimestamp", body["metadata"]["creationTimestamp"])
    return body


def _check_time(key: str, value: Any) -> None:
    try:
        if value is not None:
            datetime.fromisoformat(value)
    except (ValueError, TypeError):
        raise ValueError(f"{key} must be a time such as '2026-01-31T09:00:00Z'") from None


def _build(kind: type[T], body: Obj) -> T:
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    for key in sorted(body.keys() - known):
        raise ValueError(unknown("key", key, known))
    return _parsed(kind, body)


def _parsed(kind: type[T], value: object, *where: str) -> T:
    from pydantic import ValidationError

    try:
        return parser(kind)(value)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, (*where, *first['loc'])))}: {first['msg']}") from None
