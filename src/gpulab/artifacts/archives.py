"""Taking the plain files out of a tar archive. Debian 12's Python has no extraction filters."""

import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath


def extract_files(
    archive: tarfile.TarFile,
    into: Path,
    place: Callable[[PurePosixPath], PurePosixPath | None] = lambda path: path,
) -> None:
    """Write each file where `place` says, or leave it out. No link or device is ever made."""
    for member in archive:
        if member.isfile() and (path := place(PurePosixPath(member.name))):
            if path.is_absolute() or ".." in path.parts:
                raise tarfile.ExtractError(f"{member.name} lies outside the destination")
            (into / path).parent.mkdir(parents=True, exist_ok=True)
            if content := archive.extractfile(member):
                with (into / path).open("wb") as file:
                    shutil.copyfileobj(content, file)
