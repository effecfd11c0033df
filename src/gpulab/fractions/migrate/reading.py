"""Reads a command's paths, and decides which files are parsed and which are only searched."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

from gpulab.documents.limits import MAX_MIB, TooLarge
from gpulab.errors import InputError
from gpulab.fractions.migrate import sources
from gpulab.fractions.migrate.findings import FileFinding, Level
from gpulab.fractions.migrate.rewrite import InvalidManifest
from gpulab.fractions.migrate.sources import DecodedText, SourceFile

T = TypeVar("T")

_STDIN = Path("<stdin>")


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
        left_out = sources.real_path(report) if report else None
        for source in sources.find([Path(path) for path in paths]):
            if source.real == left_out:
                if source.named:
                    message = "the report would overwrite this input; give --json another file"
                    raise InputError(message, report)
            elif found := self._file(source):
                yield found

    def warn(self, source: SourceFile, message: str) -> None:
        self.warnings.append(FileFinding(source.path, None, Level.WARNING, message))

    def _stream(self, stdin: BinaryIO) -> tuple[SourceFile, DecodedText, T]:
        source, content = SourceFile(_STDIN, _STDIN, named=True), sources.read(stdin, _STDIN)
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
            content = sources.read_file(source.path)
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
