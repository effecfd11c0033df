"""Unpacking tar archives and image layers, with no file landing outside the destination.

Images are full of absolute links, such as /lib64/ld-linux-x86-64.so.2, which tarfile's own filters
refuse. Here every path is resolved as it would be after a chroot, so none leads out of the root.

`crane export` is not used: it ignores opaque whiteouts, and does not check a layer's digest.
"""

import posixpath
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"
_MAX_LINKS = 40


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


def resolve_in_root(root: Path, path: str) -> Path:
    """The file that `path` names for a process whose `/` is `root`. It need not exist."""
    found, links = root, 0
    parts = path.split("/")
    while parts:
        part = parts.pop(0)
        if part == "..":
            found = found if found == root else found.parent
        elif part not in ("", ".") and (found / part).is_symlink():
            if (links := links + 1) > _MAX_LINKS:
                raise tarfile.ExtractError(f"{path} is a loop of links")
            target = str((found / part).readlink())
            found = root if target.startswith("/") else found
            parts[:0] = target.split("/")
        else:
            found /= part
    return found


def apply_layer(root: Path, layer: Path) -> None:
    """Unpack a layer over the earlier ones. Owners, special modes and devices are left out."""
    with tarfile.open(layer) as archive:
        members = [(posixpath.normpath(f"/{member.name}"), member) for member in archive]
        # Whiteouts first, wherever they stand: they apply to earlier layers only.
        for name, _ in members:
            _apply_whiteout(root, *posixpath.split(name))
        for name, member in members:
            folder, base = posixpath.split(name)
            if base and not base.startswith(_WHITEOUT):
                _extract(archive, member, root, resolve_in_root(root, folder) / base)


def _apply_whiteout(root: Path, folder: str, base: str) -> None:
    if base == _OPAQUE:
        for child in list(resolve_in_root(root, folder).glob("*")):
            _remove(child)
    elif base.startswith(_WHITEOUT) and (name := base[len(_WHITEOUT) :]) not in ("", ".", ".."):
        _remove(resolve_in_root(root, folder) / name)


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, root: Path, path: Path) -> None:
    if member.isdir() and _is_folder(path):
        return
    _remove(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if member.isdir():
        path.mkdir()
    elif member.issym():
        path.symlink_to(member.linkname)
    elif member.islnk():
        path.hardlink_to(resolve_in_root(root, member.linkname))
    elif member.isfile() and (content := archive.extractfile(member)):
        with content, path.open("xb") as file:
            shutil.copyfileobj(content, file, 2**20)
        path.chmod(0o755 if member.mode & 0o111 else 0o644)


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    elif path.is_symlink() or path.exists():
        path.unlink()
