"""Finds the files under the given paths, and reads them so that their bytes can be restored."""

import codecs
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from gpulab.documents.files import read_bytes, read_stream
from gpulab.documents.limits import MAX_BYTES
from gpulab.errors import InputError

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
_KIND = re.compile(r"""\bkind["']?\s*:""")
_VCS_FOLDERS = (".git", ".hg", ".svn")


@dataclass(frozen=True)
class SourceFile:
    #: As the user would spell it.
    path: Path
    #: With links resolved.
    real: Path
    #: Whether the user gave this very path, and not a folder above it.
    named: bool
    #: Whether it is a link that leads out of every given path.
    outside: bool = False

    @property
    def manifest(self) -> bool:
        return any(path.suffix.lower() in _SUFFIXES for path in (self.path, self.real))


@dataclass(frozen=True)
class DecodedText:
    """Text, with its byte-order mark and any undecodable bytes still in it."""

    text: str
    codec: str

    def encode(self, text: str) -> bytes:
        return text.encode(self.codec, "surrogateescape")


def find(paths: Sequence[Path]) -> list[SourceFile]:
    """The files under these paths, each once. A link to an outside folder is one source."""
    try:
        roots = {real_path(path) for path in paths}
        found: dict[Path, SourceFile] = {}
        for path in paths:
            if not path.is_dir():
                found.setdefault(real_path(path), SourceFile(path, real_path(path), named=True))
        links: list[Path] = []
        for path in filter(Path.is_dir, paths):
            for source in _walk(path, real_path(path), links):
                found.setdefault(source.real, source)
        for link in links:
            real = real_path(link)
            outside = roots.isdisjoint((real, *real.parents))
            if link.is_file() or (outside and link.is_dir()):
                found.setdefault(real, SourceFile(link, real, named=False, outside=outside))
    except OSError as error:  # even is_dir fails inside a closed folder
        raise InputError(f"cannot read it: {error.strerror}", Path(error.filename)) from None
    return list(found.values())


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


def _walk(folder: Path, real: Path, links: list[Path]) -> Iterator[SourceFile]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"cannot list it: {error.strerror}", folder) from None
    for entry in entries:
        if entry.is_symlink():
            links.append(folder / entry.name)
        elif entry.is_file():
            yield SourceFile(folder / entry.name, real / entry.name, named=False)
        elif entry.is_dir() and entry.name not in _VCS_FOLDERS:
            yield from _walk(folder / entry.name, real / entry.name, links)


def read_file(path: Path) -> DecodedText:
    return _decode(read_bytes(path))


def holds_objects(path: Path) -> bool:
    """Whether a file exists and seems to hold Kubernetes objects."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_KIND.search(_decode(file.read(MAX_BYTES)).text))


def read(stream: BinaryIO, name: Path) -> DecodedText:
    return _decode(read_stream(stream, name))


def _decode(raw: bytes) -> DecodedText:
    codec = json.detect_encoding(raw).removesuffix("-sig")  # YAML tells its encodings the same way
    if codec in ("utf-16", "utf-32"):  # these would drop the mark, and forget the byte order
        codec += "-le" if raw.startswith(codecs.BOM_UTF16_LE) else "-be"
    try:
        return DecodedText(raw.decode(codec), codec)
    except UnicodeDecodeError:  # Latin-1, say, whose bytes pass through as they are
        return DecodedText(raw.decode("utf-8", "surrogateescape"), "utf-8")
