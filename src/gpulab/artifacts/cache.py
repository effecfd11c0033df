"""Cache entries. Each is complete or absent, even if the process that fills it is killed."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gpulab.support import progress
from gpulab.support.paths import cache, write_private

_MANIFEST = ".manifest.json"


@dataclass(frozen=True)
class Entry:
    """A folder in the cache, and the function that fills a new one."""

    name: str
    version: str
    #: A digest of everything else that decides the content.
    recipe: str
    fill: Callable[[Path], None]

    @property
    def path(self) -> Path:
        return cache() / "tools" / f"{self.name}-{self.version}-{self.recipe}"

    def program(self, name: str) -> Path:
        return self.path / "bin" / name

    def ensure_program(self, program: str) -> Path:
        self.ensure()
        return self.program(program)

    def is_complete(self) -> bool:
        """Whether every file is there at the size it had when the entry was made."""
        path = self.path
        try:
            sizes = json.loads((path / _MANIFEST).read_text())
            return all(os.stat(f"{path}/{file}").st_size == size for file, size in sizes.items())  # noqa: PTH116
        except (OSError, ValueError, AttributeError):
            return False

    def ensure(self) -> Path:
        """Make the entry unless it is whole. Labs that share the cache make it once."""
        if self.is_complete():
            return self.path
        from filelock import FileLock

        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{self.path}.lock")
        with progress.acquire(lock, f"Waiting for another command that is making {self}"):
            if not self.is_complete():
                self._make()
        return self.path

    def _make(self) -> None:
        staging = Path(f"{self.path}.part")
        for leftover in (staging, self.path):
            shutil.rmtree(leftover, ignore_errors=True)
        staging.mkdir()
        try:
            self.fill(staging)
            # Skip links: those of an image resolve only within its own root.
            files = (
                file
                for file in staging.rglob("*")
                if not file.is_symlink() and file.is_file() and file.name != _MANIFEST
            )
            sizes = {str(file.relative_to(staging)): file.stat().st_size for file in files}
            write_private(staging / _MANIFEST, json.dumps(sizes))
            (staging / _MANIFEST).chmod(0o644)  # a class may share one cache
            staging.rename(self.path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"
