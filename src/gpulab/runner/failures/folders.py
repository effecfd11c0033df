"""The folders of saved failures. They are beside the labs, so that they outlive them."""

import re
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpulab.paths import home, write_private
from gpulab.runner.failures.files import MIB, File
from gpulab.stored import write_stored

_VERSION = 1
MOST_FOLDERS = 50
MOST_BYTES = 16 * MIB
#: A folder that its user has renamed does not match, and so is never removed.
_NAME = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[a-z0-9-]*-[0-9a-f]{4}")


def write(
    name: str, about: Mapping[str, object], files: Iterable[File], missing: Sequence[str]
) -> Path:
    """Make a folder of these files and their index, and remove the oldest folders."""
    now, root = datetime.now(UTC), home() / "failures"
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    stamp = f"{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03}Z"
    folder = root / f"{stamp}-{stem}-{secrets.token_hex(2)}"
    root.mkdir(parents=True, exist_ok=True, mode=0o700)
    _remove_oldest(root)
    folder.mkdir(mode=0o700)
    listed, missing, room = [], list(missing), MOST_BYTES
    for file in files:
        if len(file.content) > room:
            missing.append(f"{file.path}: it would take the folder past {MOST_BYTES // MIB} MiB")
            continue
        room -= len(file.content)
        write_private(folder / file.path, file.content)
        listed.append({"path": file.path, "bytes": len(file.content), "cut": file.cut})
    index = {**about, "time": now.isoformat(timespec="seconds"), "files": listed}
    write_stored(folder / "index.json", _VERSION, {"schema": 1, **index, "missing": missing})
    return folder


def _remove_oldest(root: Path) -> None:
    ours = sorted((path for path in root.iterdir() if _NAME.fullmatch(path.name)), reverse=True)
    for folder in ours[MOST_FOLDERS - 1 :]:
        shutil.rmtree(folder, ignore_errors=True)  # another lab may be removing it too
