"""A capture as a folder of YAML files. People edit those, so each is checked as it is read."""

import fcntl
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from gpulab.capture.allow_list import CAPTURABLE, CLUSTER_FIELDS, check_object, dropped_fields
from gpulab.capture.model import (
    BEING_DELETED,
    FINISHED,
    Capture,
    CapturedScheduler,
    CapturedWorkload,
    NotCopied,
    in_order,
)
from gpulab.documents import Document, Obj, read_text, read_versioned
from gpulab.documents.bulk import SUFFIXES, bulk_documents, bulk_text
from gpulab.documents.files import MAX_BULK_MIB, collector_paused
from gpulab.kube.fields import TIME, unchanged, walk
from gpulab.kube.objects import POD, Kind, Ref, uid
from gpulab.spec.values import fingerprint
from gpulab.support.errors import InputError, unknown
from gpulab.support.validation import parser

T = TypeVar("T")


VERSION = 2
INDEX = "capture.yaml"
_HEAD = ("kubernetes", "time", "anonymized", "schedulers", "left_out", "dropped_labels")
_PARTS = ("cluster", "workloads")
_OTHER_PODS = "cluster/other-pods.yaml"
_STEM = r"[a-z0-9][a-z0-9.-]{0,199}"
_STAGING = ".capture-"
_FIX = "undo the edit, or capture again"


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


def cluster_file(kind: Kind) -> str:
    """Where in a capture the objects of a kind are, unless they belong to a workload."""
    return _file("cluster", str(kind).lower())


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


@collector_paused()
def write_capture(capture: Capture, folder: Path) -> None:
    """Write all of it or nothing. It replaces an earlier capture, and leaves other files alone."""
    check_destination(folder)
    files: defaultdict[str, list[Obj]] = defaultdict(list)
    for obj in capture.objects:
        files[cluster_file(Kind.of(obj))].append(dict(sorted(obj.items())))
    for pod in capture.other_pods:
        files[_OTHER_PODS].append(dict(sorted(pod.items())))
    for workload in capture.workloads:
        files[_file("workloads", workload.namespace)].append(_workload_document(workload))
    index = {
        "version": VERSION,
        "kubernetes": capture.kubernetes,
        "time": capture.time,
        "anonymized": capture.anonymized,
        "schedulers": [vars(scheduler) for scheduler in capture.schedulers],
        "left_out": [vars(omission) for omission in capture.left_out],
        "dropped_labels": capture.dropped_labels,
        "files": {file: len(documents) for file, documents in files.items()},
    }
    with ExitStack() as held, ExitStack() as undo:
        if not folder.exists():
            folder.mkdir(parents=True)
            undo.callback(shutil.rmtree, folder)
        # With the lock held, any other staging folder is that of a capture that was killed.
        held.callback(os.close, lock := os.open(folder, os.O_RDONLY))
        fcntl.flock(lock, fcntl.LOCK_EX)
        check_destination(folder)
        _remove_leftovers(folder)
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as staging:
            for file, documents in {**files, INDEX: [index]}.items():
                (path := Path(staging, "new", file)).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(bulk_text(documents), encoding="utf-8")
            _swap(folder, Path(staging))
        undo.pop_all()


def _staging_folders(folder: Path) -> list[Path]:
    return [
        path
        for path in folder.glob(f"{_STAGING}*")
        if path.is_dir() and not path.is_symlink()
        if {entry.name for entry in path.glob("*")} <= {"new", INDEX, *_PARTS}
    ]


def _was_killed_in_swap(folder: Path) -> bool:
    """Whether the folder has parts of a capture, and their index is still in a staging folder."""
    waiting = (staging / "new" / INDEX for staging in _staging_folders(folder))
    return not (folder / INDEX).exists() and any(map(Path.exists, waiting))


def _remove_leftovers(folder: Path) -> None:
    """What a killed capture left has the cluster's names, even if this one is anonymized."""
    parts = [folder / part for part in _PARTS] if _was_killed_in_swap(folder) else []
    for path in filter(Path.exists, (*parts, *_staging_folders(folder))):
        shutil.rmtree(path)


def _file(part: str, stem: str) -> str:
    """A dump can hold any name, so one that is not plain gives way to its digest."""
    return f"{part}/{stem if re.fullmatch(_STEM, stem) else fingerprint(stem)}.yaml"


def _workload_document(workload: CapturedWorkload) -> Obj:
    root = workload.root
    named = {"apiVersion": root.kind.api_version, "kind": root.kind.name, "name": root.name}
    body = vars(workload) | {"root": named}
    return {key: value for key, value in body.items() if value not in (None, ())}


def _swap(folder: Path, staging: Path) -> None:
    """The index goes first and comes last, so a folder that has one is whole."""
    leaving = [(folder / entry, staging / entry) for entry in (INDEX, *_PARTS)]
    coming = [(staging / "new" / entry, folder / entry) for entry in (*_PARTS, INDEX)]
    with ExitStack() as undo:
        for source, destination in (*leaving, *coming):
            if source.exists():
                source.rename(destination)
                undo.callback(destination.rename, source)
        undo.pop_all()


def check_destination(folder: Path) -> None:
    """Raise unless a capture can go there with nothing lost but an earlier capture."""
    if not next(path for path in (folder, *folder.absolute().parents) if path.exists()).is_dir():
        raise InputError("a capture needs a folder, and a file is in the way", folder)
    if not (folder / INDEX).exists():
        if _was_killed_in_swap(folder):
            return
        if any(not entry.name.startswith((_STAGING, ".git")) for entry in folder.glob("*")):
            raise InputError("this folder has files and is not a capture; name a new one", folder)
        return
    try:
        ours = _listed_files(_read_index(folder))
    except InputError as error:
        raise InputError(f"{error}\nNothing was written: name a new folder.") from None
    for part in (folder / part for part in _PARTS):
        for path in part.iterdir() if part.is_dir() else filter(Path.exists, [part]):
            if path.relative_to(folder).as_posix() not in ours:
                raise InputError(
                    "this is not part of the capture, and would be lost; move it", path
                )


@collector_paused()
def read_capture(folder: Path) -> Capture:
    if not (folder / INDEX).is_file():
        problem = f"this is not a capture: it has no {INDEX}"
        problem = problem if folder.exists() else "no such folder"
        raise InputError(f"{problem}; make one with `gpulab capture FOLDER`", folder)
    index = _read_index(folder)
    head, twice = _read_head(index), Duplicates()
    objects, other_pods, workloads = list[Obj](), list[Obj](), list[CapturedWorkload]()
    for file, count in (listed := _listed_files(index)).items():
        if file.startswith("workloads/"):
            workloads += _read_file(folder / file, count, checked_workload, twice.check_workload)
        elif file == _OTHER_PODS:
            other_pods += _read_file(folder / file, count, checked_pod, twice.check_object)
        else:
            objects += _read_file(folder / file, count, checked_cluster_object, twice.check_object)
    for path in (path for part in _PARTS for path in sorted((folder / part).glob("[!.]*"))):
        if path.suffix.lower() in SUFFIXES and path.relative_to(folder).as_posix() not in listed:
            raise InputError(f"{INDEX} does not list this file; {_FIX}", path)
    workloads.sort(key=lambda workload: (workload.namespace, workload.name))
    return replace(
        head,
        objects=tuple(in_order(objects)),
        other_pods=tuple(other_pods),
        workloads=tuple(workloads),
    )


def _read_index(folder: Path) -> Document:
    return read_versioned(folder / INDEX, VERSION, (*_HEAD, "files"))


def _read_head(index: Document) -> Capture:
    head = {key: index.body[key] for key in _HEAD if key in index.body}
    for key, value in head.items():  # one at a time, for an error to have its line
        try:
            checked_head({key: value})
        except ValueError as error:
            raise index.error(f"{error}; {_FIX}", key) from None
    capture = checked_head(head)
    if index.body.get("version", 1) > 1:
        return capture
    # Version 1 did not say which omissions bear on scheduling.
    left_out = (
        replace(each, bears_on_scheduling=each.why not in (FINISHED, BEING_DELETED))
        for each in capture.left_out
    )
    return replace(capture, left_out=tuple(left_out))


def _listed_files(index: Document) -> dict[str, int]:
    """Each file, and how many documents it holds."""
    if not isinstance(files := index.body.get("files"), dict):
        raise index.error(f"'files' must list the capture's files; {_FIX}", "files")
    for file, count in files.items():
        if not re.fullmatch(rf"({'|'.join(_PARTS)})/{_STEM}\.yaml", file) or type(count) is not int:
            raise index.error(
                f"expected a capture file's name and its number of documents; {_FIX}", "files", file
            )
    return files


def _read_file(
    path: Path, count: int, build: Callable[[Any], T], once: Callable[[T], T]
) -> Iterator[T]:
    documents = list(bulk_documents(read_text(path, MAX_BULK_MIB), path))
    if len(documents) != count:
        raise InputError(f"it has {len(documents)} documents, and {INDEX} says {count}", path)
    for line, body in documents:
        try:
            yield once(build(body))
        except ValueError as error:
            raise InputError(f"{error}; {_FIX}", path, line) from None
