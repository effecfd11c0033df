"""Reading the user's files: Kubernetes objects, and any other YAML or JSON beside them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from gpulab.documents import Document, dig, read_documents, read_nodes
from gpulab.fractions.migrate.files import find
from gpulab.kube.objects import Kind
from gpulab.support.errors import InputError

Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Leaf:
    """A scalar, and its path."""

    keys: Keys
    node: yaml.ScalarNode

    @property
    def value(self) -> str:
        return str(self.node.value)

    @property
    def names(self) -> list[str]:
        """The keys, without list indexes."""
        return [key for key in self.keys if isinstance(key, str)]


def read(paths: Sequence[Path]) -> list[Document]:
    """Every document in these files, and in the YAML and JSON files under these folders."""
    files = [s.path for s in find(paths) if (s.named or s.manifest) and not s.path.is_dir()]
    for path in paths:
        if not path.exists():
            raise InputError("there is no such file or folder", path)
    documents = [document for file in files for document in _documents(file)]
    if not documents:
        raise InputError(f"there is no YAML or JSON in {', '.join(map(str, paths))}")
    return documents


def _documents(path: Path) -> list[Document]:
    if path.suffix == ".jsonl":
        return []
    try:
        return [item for document in read_documents(path) for item in document.items()]
    except InputError:
        # A list of rules, or a dashboard that repeats a key, is no manifest but may name metrics.
        nodes = read_nodes(path)
        manifest = any(leaf.keys == ("apiVersion",) for node in nodes for leaf in leaves(node))
        if manifest or not any(isinstance(node, yaml.CollectionNode) for node in nodes):
            raise
        return [Document({}, path, node) for node in nodes]


def leaves(node: yaml.Node, keys: Keys = (), above: tuple[int, ...] = ()) -> Iterator[Leaf]:
    if isinstance(node, yaml.ScalarNode):
        yield Leaf(keys, node)
    elif id(node) not in above:  # an alias can hold itself
        members: Iterable[tuple[str | int, yaml.Node]] = enumerate(node.value)
        if isinstance(node, yaml.MappingNode):  # the last wins, as over what `<<` merged in
            members = {str(key.value): child for key, child in node.value}.items()
        for key, child in members:
            yield from leaves(child, (*keys, key), (*above, id(node)))


def kind_of(document: Document) -> Kind | None:
    """None unless it is an object that one could apply, which a Kustomization, say, is not."""
    parts = document.body.get("apiVersion"), document.body.get("kind"), _name(document)
    return Kind.of(document.body) if all(isinstance(p, str) and p for p in parts) else None


def title(document: Document) -> str | None:
    kind = kind_of(document)
    return f"{kind.name} {_name(document)}" if kind else None


def namespace_of(document: Document) -> str | None:
    return str(dig(document.body, "metadata", "namespace", default="")) or None


def _name(document: Document) -> object:
    return dig(document.body, "metadata", "name") or dig(document.body, "metadata", "generateName")
