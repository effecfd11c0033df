"""Finding and reading a command's files, and replacing each wholly or not at all."""

import codecs
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

from gpulab.documents.files import MAX_BYTES, MAX_MIB, TooLarge, read_bytes, read_stream
from gpulab.fractions.migrate.findings import FileFinding, Level
from gpulab.fractions.migrate.rewrite import InvalidManifest
from gpulab.support.errors import InputError

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
_KIND = re.compile(r"""\bkind["']?\s*:""")
_VCS_FOLDERS = (".git", ".hg", ".svn")

_FSYNC_THREADS = 16

T = TypeVar("T")

_STDIN = Path("<stdin>")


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


@dataclass(frozen=True)
class Replacement:
    source: SourceFile
    old: bytes
    new: bytes


def replace_all(replacements: Sequence[Replacement]) -> None:
    """Put every new file on disk beside its old one, and only then rename them into place."""
    staged: list[Path] = []
    done = 0
    try:
        for replacement in replacements:
            with _as_input_error(replacement, done):
                _stage(replacement, staged)
        # In parallel, so that the file system commits many files in each wait for the disk.
        with ThreadPoolExecutor(_FSYNC_THREADS) as pool:
            list(pool.map(_flush, replacements, staged))
        for replacement in replacements:
            with _as_input_error(replacement, done):
                if replacement.source.real.read_bytes() != replacement.old:
                    message = (
                        "this file changed while gpulab ran, so no file was written; run again"
                    )
                    raise InputError(message, replacement.source.path)
        for replacement, staging in zip(replacements, staged, strict=True):
            with _as_input_error(replacement, done):
                staging.replace(replacement.source.real)
            done += 1
    finally:
        for staging in staged[done:]:
            staging.unlink(missing_ok=True)


def _stage(replacement: Replacement, staged: list[Path]) -> None:
    real = replacement.source.real
    if not real.is_file():
        message = "--write needs a regular file; to migrate standard input, pass - instead"
        raise InputError(message, replacement.source.path)
    handle, name = tempfile.mkstemp(dir=real.parent, prefix=".gpulab-", suffix=".part")
    staged.append(Path(name))
    with os.fdopen(handle, "wb") as file:
        file.write(replacement.new)
    old, new = real.stat(), staged[-1].stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        os.chown(name, old.st_uid, old.st_gid)
    shutil.copystat(real, name)  # the mode, and extended attributes such as an ACL
    os.utime(name)  # but not the time, or make and rsync would miss the change


def _flush(replacement: Replacement, staging: Path) -> None:
    with _as_input_error(replacement, 0), staging.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def _as_input_error(replacement: Replacement, done: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        state = f"files written before it: {done}" if done else "no file was written"
        message = f"cannot replace the file, keeping its owner and mode: {error.strerror}; {state}"
        raise InputError(message, replacement.source.path) from None


@dataclass
class ManifestReader(Generic[T]):
    #: Whether a text can hold anything of interest, judged without parsing it.
    is_relevant: Callable[[str], bool]
    parse: Callable[[str], T]
    #: The result for a text that is not parsed, given the reason.
    search: Callable[[str, str], T]
    files: int = 0
    warnings: list[FileFinding] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)

    def read(
        self, paths: Sequence[str], stdin: BinaryIO, report: Path | None = None
    ) -> Iterator[tuple[SourceFile, DecodedText, T]]:
        """Yield each file, or `stdin` for `-`, with its result. The `report` file is skipped."""
        if "" in paths:  # an unset shell variable, which Path would read as this folder
            raise InputError("a path is empty; for the current folder, pass `.`")
        if "-" in paths:
            if len(paths) > 1:
                raise InputError("- reads standard input, so it takes no other paths")
            yield self._stream(stdin)
            return
        left_out = real_path(report) if report else None
        for source in find([Path(path) for path in paths]):
            if source.real == left_out:
                if source.named:
                    message = "the report would overwrite this input; give --json another file"
                    raise InputError(message, report)
            elif found := self._file(source):
                yield found

    def warn(self, source: SourceFile, message: str) -> None:
        self.warnings.append(FileFinding(source.path, None, Level.WARNING, message))

    def _stream(self, stdin: BinaryIO) -> tuple[SourceFile, DecodedText, T]:
        source, content = SourceFile(_STDIN, _STDIN, named=True), read(stdin, _STDIN)
        self.files = 1
        try:
            return source, content, self.parse(content.text)
        except (
            InvalidManifest
        ) as error:  # it is still returned, since the pipe may hold the only copy
            self.errors.append(InputError(error.reason, _STDIN, error.line))
            return source, content, self.search("", "")

    def _file(self, source: SourceFile) -> tuple[SourceFile, DecodedText, T] | None:
        if source.outside and source.real.is_dir():
            fix = "pass the link as a path to search it"
            self.warn(source, f"not searched: it links to a folder outside the given paths; {fix}")
            return None
        try:
            content = read_file(source.path)
            result = self._result(source, content.text)
        except InvalidManifest as error:
            self.errors.append(InputError(error.reason, source.path, error.line))
            return None
        except InputError as error:
            if isinstance(error, TooLarge) and not (source.named or source.manifest):
                self.warn(source, f"not searched: it is larger than {MAX_MIB} MiB")
            else:
                self.errors.append(error)
            return None
        self.files += 1
        return None if result is None else (source, content, result)

    def _result(self, source: SourceFile, text: str) -> T | None:
        if source.outside:
            reason = "is behind a link that leads outside the given paths; pass the link as a path"
            return self.search(text, reason)
        if not (source.named or source.manifest):
            return self.search(text, "is in a file that is not YAML or JSON; edit it by hand")
        if source.named and source.manifest:
            return self.parse(text)
        # Any other file is parsed only if there is cause, and may be broken if it sets nothing.
        if not self.is_relevant(text):
            return None
        try:
            return self.parse(text)
        except InvalidManifest as error:
            if error.over_limit:
                raise
            return self.search(text, f"is in {error.reason} (line {error.line}); fix that")
