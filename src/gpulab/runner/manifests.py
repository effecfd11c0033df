"""A scenario's manifests and kustomizations: reading them, and placing errors in them."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from gpulab.artifacts import kubernetes
from gpulab.documents import Document, Obj, dig, read_document, read_documents
from gpulab.kube.client import ApiError, Forbidden, Kube, UnknownKind
from gpulab.kube.objects import Ref, namespace
from gpulab.runner.durations import check_durations
from gpulab.support import timeouts
from gpulab.support.errors import InputError, last_lines, unknown
from gpulab.support.processes import CommandFailed, run

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

# Where a refusal names a field in its text alone.
_FIELD_IN_TEXT = re.compile(r'unknown field "([^"]+)"|: \.(\S+): |struct field \w*\.(\S+) of type')


class RenderedDocument(Document):
    """An object from kustomize. It has no line, so errors give its folder and name."""

    def error(self, message: str, *keys: str | int) -> InputError:
        about = f"{self.body.get('kind')} {dig(self.body, 'metadata', 'name')}"
        return InputError(f"{about}: {message}", self.path)


def kustomization_of(path: Path) -> Path | None:
    """The kustomization folder, if the path is such a folder or its kustomization file."""
    if path.name in KUSTOMIZATION_FILES and path.is_file():
        return path.parent
    return path if any((path / file).is_file() for file in KUSTOMIZATION_FILES) else None


def render_kustomization(folder: Path) -> list[Document]:
    # Not the lab's own version: manifests are checked before there is a lab.
    kubectl = kubernetes.default_kubectl()
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "objects.yaml")
        try:
            command: list[str | Path] = [kubectl, "kustomize", folder.resolve()]
            output.write_bytes(run(command, timeout=timeouts.DOWNLOAD))
            documents = read_documents(output)
        except CommandFailed as error:
            message = f"kustomize cannot build this:\n{last_lines(error.output)}"
            raise InputError(message, folder) from None
        except InputError as error:
            raise InputError(str(error).replace(str(output), "its output"), folder) from None
    return [RenderedDocument(document.body, folder, document.node) for document in documents]


def source_of(document: Document) -> Document:
    """For an object from kustomize, the manifest that it was made from, if its name tells."""
    if not isinstance(document, RenderedDocument):
        return document
    found = _sources(document.path).get((document.body["kind"], _name(document)), [])
    alike = [each for each in found if namespace(each.body) in (namespace(document.body), None)]
    return alike[0] if len(alike) == 1 else found[0] if len(found) == 1 else document


def _name(document: Document) -> str:
    return str(dig(document.body, "metadata", "name"))


@lru_cache(maxsize=16)
def _sources(folder: Path) -> dict[tuple[str, str], list[Document]]:
    """The local manifests of a kustomization that builds, by their kinds and names."""
    file = next(folder / name for name in KUSTOMIZATION_FILES if (folder / name).is_file())
    settings, found = read_document(file).body, defaultdict[tuple[str, str], list[Document]](list)
    for listed in (each for key in ("resources", "bases") for each in settings.get(key) or ()):
        path = Path(os.path.normpath(folder / listed))
        if base := kustomization_of(path):
            for key, documents in _sources(base).items():
                found[key] += documents
        elif path.is_file():
            for document in _read_file(path):
                found[str(document.body.get("kind")), _name(document)].append(document)
    return dict(found)


def read_manifests(path: Path) -> list[Document]:
    """The objects of a file, or of a kustomization."""
    folder = kustomization_of(path)
    documents = render_kustomization(folder) if folder else _read_file(path)
    if not documents:
        raise InputError(f"this {'kustomization' if folder else 'file'} holds no objects", path)
    for document in documents:
        _check(document)
        check_durations(document)
    return documents


def _read_file(path: Path) -> list[Document]:
    if path.is_dir():
        raise InputError("a manifest must be a file, or a folder with a kustomization.yaml", path)
    if path.exists() and not path.is_file():
        raise InputError("a manifest must be a file, not a pipe or a device", path)
    if not path.is_file():
        siblings = [f.name for f in path.parent.glob("*") if f.is_file() or kustomization_of(f)]
        hint = f": {unknown('file', path.name, siblings)}" if siblings else ""
        raise InputError(f"there is no manifest {path}{hint}")
    return [item for document in read_documents(path) for item in document.items()]


def _check(document: Document) -> None:
    body = document.body
    for key in ("apiVersion", "kind"):
        if not isinstance(body.get(key), str) or not body[key]:
            raise document.error(f"a Kubernetes object needs `{key}`", key)
    name = dig(body, "metadata", "name") or dig(body, "metadata", "generateName")
    if not isinstance(name, str):
        message = "a Kubernetes object needs `metadata.name`, as text"
        raise document.error(message, "metadata", "name")
    if not isinstance(dig(body, "metadata", "namespace", default=""), str):
        raise document.error("`metadata.namespace` must be text", "metadata", "namespace")
    for key in ("labels", "annotations"):
        entries = dig(body, "metadata", key, default={})
        if not isinstance(entries, dict):
            raise document.error(f"`metadata.{key}` must be a mapping", "metadata", key)
        for label, value in entries.items():
            if not isinstance(value, str):
                message = f"the value of {label} must be text; put it in quotes"
                raise document.error(message, "metadata", key, label)


def refusal_of(kube: Kube, obj: Obj) -> str | None:
    """Try to create or update an object, as a dry run. Returns the refusal, if there is one.

    An error that says nothing about the object is raised: a missing right, a missing namespace, a
    webhook that cannot be reached, or any other 5xx.
    """
    try:
        write = kube.apply if kube.get(Ref.of(obj)) else kube.create
        write(obj, dry_run=True)
    except ApiError as error:
        denied = error.code < 500 and "denied the request" in str(error)
        if isinstance(error, Forbidden) or not (denied or error.code in (400, 403, 422)):
            raise
        return str(error)
    return None


@contextmanager
def errors_located_in(document: Document) -> Iterator[None]:
    """Turn a refusal of this document into bad input. A server's own error passes through."""
    try:
        yield
    except UnknownKind as error:
        fix = "check the spelling, and that `needs` names the component that serves it"
        raise document.error(f"{error}; {fix}", "kind") from None
    except ApiError as error:
        # A server-side apply reports a field that it does not know as its own failure.
        mistyped = "failed to create typed patch" in str(error)
        if not mistyped and (error.code >= 500 or error.code in (401, 429)):
            raise
        message = f"the API server refused this {document.body['kind']}: {error}"
        raise document.error(message, *_field(error)) from None


def _field(error: ApiError) -> list[str | int]:
    causes = dig(error.status, "details", "causes", default=[])
    path = next((cause["field"] for cause in causes if cause.get("field")), "")
    if not path and (match := _FIELD_IN_TEXT.search(str(error))):
        path = match[match.lastindex or 0]
    parts = re.findall(r"\[([^\]]*)\]|([^.\[\]]+)", path)
    return [int(index) if index.isdecimal() else index or key for index, key in parts]


def read_all(paths: Iterable[Path]) -> list[Document]:
    """The objects of files and kustomizations. Any other folder stands for its manifests."""
    return [
        document
        for path in paths
        for file in manifests_in(path)
        for document in read_manifests(file)
    ]


def manifests_in(path: Path) -> list[Path]:
    """The files of a plain folder, or else the path itself."""
    if not path.is_dir() or any(path.glob("[Kk]ustomization*")):
        return [path]
    suffixes = (".yaml", ".yml", ".json")
    files = sorted(file for file in path.iterdir() if file.suffix.lower() in suffixes)
    if not files:
        raise InputError("this folder has neither manifests nor a kustomization", path)
    return files


def kinds_in(folder: Path) -> list[str]:
    return sorted({str(obj["kind"]) for obj in _objects(folder)})


def images_in(folder: Path) -> tuple[str, ...]:
    return tuple(sorted(set(_images(list(_objects(folder))))))


def calls_kubectl(folder: Path) -> bool:
    return any(b".kubectl(" in file.read_bytes() for file in folder.glob("*.py") if file.is_file())


def _objects(folder: Path) -> Iterator[Obj]:
    """The objects in files up to one folder down, and in kustomizations up to three down.

    Files that are not manifests are skipped.
    """
    for pattern in ("", "[!.]*/", "[!.]*/*/", "[!.]*/*/*/"):
        for file in (
            found for name in KUSTOMIZATION_FILES for found in folder.glob(pattern + name)
        ):
            with suppress(InputError):
                yield from (document.body for document in render_kustomization(file.parent))
    for file in (*folder.glob("*"), *folder.glob("[!.]*/*")):
        if (
            file.suffix in (".yaml", ".yml", ".json")
            and file.is_file()
            and file.name not in KUSTOMIZATION_FILES
        ):
            with suppress(InputError):
                items = [item for document in read_documents(file) for item in document.items()]
                yield from (item.body for item in items if "kind" in item.body)


def _images(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _images(item, key)
    elif isinstance(value, dict):
        if key in ("containers", "initContainers") and isinstance(value.get("image"), str):
            yield value["image"]
        for inner, item in value.items():
            yield from _images(item, inner)
