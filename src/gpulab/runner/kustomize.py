"""The objects of a kustomization folder, as `kubectl kustomize` renders them."""

import tempfile
from pathlib import Path

from gpulab import timeouts
from gpulab.artifacts import kubernetes
from gpulab.documents import Document, dig, read_documents
from gpulab.errors import InputError, last_lines
from gpulab.processes import CommandFailed, run

FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class RenderedDocument(Document):
    """An object from kustomize. It has no line, so errors give its folder and name."""

    def error(self, message: str, *keys: str | int) -> InputError:
        about = f"{self.body.get('kind')} {dig(self.body, 'metadata', 'name')}"
        return InputError(f"{about}: {message}", self.path)


def folder_of(path: Path) -> Path | None:
    """The kustomization folder, if the path is such a folder or its kustomization file."""
    if path.name in FILES and path.is_file():
        return path.parent
    return path if any((path / file).is_file() for file in FILES) else None


def render(folder: Path) -> list[Document]:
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
