"""A capture as a folder of YAML files."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from gpulab.capture.allowed import check_object
from gpulab.capture.model import Capture, CapturedScheduler, CapturedWorkload, Omission
from gpulab.documents import Document, Obj, read_text, read_versioned
from gpulab.documents.bulk import bulk_documents, bulk_text
from gpulab.documents.cycles import collector_paused
from gpulab.documents.limits import MAX_BULK_MIB
from gpulab.errors import InputError, unknown
from gpulab.kube.objects import Kind, Ref
from gpulab.spec.values import fingerprint
from gpulab.validation import parser

T = TypeVar("T")

VERSION = 1
INDEX = "capture.yaml"
_KEYS = ("kubernetes", "time", "anonymized", "schedulers", "left_out", "files")
_PARTS = ("cluster", "workloads")
_OTHER_PODS = "cluster/other-pods.yaml"
_STEM = r"[a-z0-9][a-z0-9.-]{0,199}"
_STAGING = ".capture-"
_FIX = "undo the edit, or capture again"


@collector_paused()
def write_capture(capture: Capture, folder: Path) -> None:
    """Write all of it or nothing. It replaces an earlier capture, and leaves other files alone."""
    check_destination(folder)
    files: defaultdict[str, list[Obj]] = defaultdict(list)
    for obj in capture.objects:
        files[_file("cluster", str(Kind.of(obj)).lower())].append(dict(sorted(obj.items())))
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
        "files": {file: len(documents) for file, documents in files.items()},
    }
    with ExitStack() as undo:
        if not folder.exists():
            folder.mkdir(parents=True)
            undo.callback(shutil.rmtree, folder)
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as staging:
            for file, documents in {**files, INDEX: [index]}.items():
                (path := Path(staging, "new", file)).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(bulk_text(documents), encoding="utf-8")
            _swap(folder, Path(staging))
        undo.pop_all()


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
                raise InputError("this is no part of the capture, and would be lost; move it", path)


@collector_paused()
def read_capture(folder: Path) -> Capture:
    if not (folder / INDEX).is_file():
        problem = f"this is not a capture: it has no {INDEX}"
        problem = problem if folder.exists() else "no such folder"
        raise InputError(f"{problem}; make one with `gpulab capture FOLDER`", folder)
    index = _read_index(folder)
    objects, other_pods, workloads = list[Obj](), list[Obj](), list[CapturedWorkload]()
    for file, count in (listed := _listed_files(index)).items():
        if file.startswith("workloads/"):
            workloads += _read_file(folder / file, count, _workload)
        else:
            into = other_pods if file == _OTHER_PODS else objects
            into += _read_file(folder / file, count, _checked)
    for path in (path for part in _PARTS for path in sorted((folder / part).glob("*.yaml"))):
        if path.relative_to(folder).as_posix() not in listed:
            raise InputError(f"{INDEX} does not list this file; {_FIX}", path)
    head = {key: value for key, value in index.body.items() if key not in ("version", "files")}
    try:
        for key, kind in (("schedulers", CapturedScheduler), ("left_out", Omission)):
            head[key] = [_build(kind, body) for body in parser(list[Obj])(head.get(key, []))]
        found = _build(Capture, head)
    except ValueError as error:
        raise InputError(f"{_problem(error)}; {_FIX}", index.path) from None
    return replace(
        found, objects=tuple(objects), other_pods=tuple(other_pods), workloads=tuple(workloads)
    )


def _read_index(folder: Path) -> Document:
    return read_versioned(folder / INDEX, VERSION, _KEYS)


def _listed_files(index: Document) -> dict[str, int]:
    """Each file, and how many documents it holds."""
    if not isinstance(files := index.body.get("files"), dict):
        raise index.error(f"'files' must list the capture's files; {_FIX}", "files")
    for file, count in files.items():
        if not re.fullmatch(rf"({'|'.join(_PARTS)})/{_STEM}\.yaml", file) or type(count) is not int:
            raise index.error(f"this is not a file of a capture and a count; {_FIX}", "files", file)
    return files


def _read_file(path: Path, count: int, build: Callable[[Any], T]) -> Iterator[T]:
    documents = list(bulk_documents(read_text(path, MAX_BULK_MIB), path))
    if len(documents) != count:
        raise InputError(f"it has {len(documents)} documents, and {INDEX} says {count}", path)
    for line, body in documents:
        try:
            yield build(body)
        except ValueError as error:
            raise InputError(f"{_problem(error)}; {_FIX}", path, line) from None


def _workload(body: Any) -> CapturedWorkload:
    if not isinstance(body, dict) or not isinstance(root := body.get("root"), dict):
        raise ValueError("a workload must be a mapping with a 'root'")
    kind = {"api_version": root.get("apiVersion"), "name": root.get("kind")}
    ref = {"kind": kind, "name": root.get("name"), "namespace": body.get("namespace")}
    workload = _build(CapturedWorkload, body | {"root": ref})
    if workload.root not in [Ref.of(_checked(obj)) for obj in workload.objects]:
        raise ValueError(f"{workload.key} lacks its root, {workload.root}")
    return workload


def _checked(obj: object) -> Obj:
    if not isinstance(obj, dict):
        raise ValueError("expected a Kubernetes object")
    check_object(obj)
    return obj


def _build(kind: type[T], body: Obj) -> T:
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    for key in body.keys() - known:
        raise ValueError(unknown("key", key, known))
    return parser(kind)(body)


def _problem(error: ValueError) -> str:
    from pydantic import ValidationError

    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
