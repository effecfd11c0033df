"""What a scenario's files hold, as far as that can be told without running it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpulab.documents import Obj, read_documents
from gpulab.errors import InputError
from gpulab.runner import kustomize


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
        for file in (found for name in kustomize.FILES for found in folder.glob(pattern + name)):
            with suppress(InputError):
                yield from (document.body for document in kustomize.render(file.parent))
    for file in (*folder.glob("*"), *folder.glob("[!.]*/*")):
        if (
            file.suffix in (".yaml", ".yml", ".json")
            and file.is_file()
            and file.name not in kustomize.FILES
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
