"""Where gpulab keeps things, and how it writes them."""

import os
import tempfile
from pathlib import Path

import platformdirs

from gpulab.support.errors import InputError, unknown

_PACKAGE = Path(__file__).resolve().parents[1]

#: The folder that holds deploy.py, cluster/ and the rest: inside a wheel, or else the checkout.
DATA = _PACKAGE / "_data" if (_PACKAGE / "_data" / "cluster").is_dir() else _PACKAGE.parents[1]


def home() -> Path:
    """The folder of lab state."""
    return _folder("GPULAB_HOME", platformdirs.user_state_path("gpulab"))


def cache() -> Path:
    """The folder of downloads and builds."""
    return _folder("GPULAB_CACHE", platformdirs.user_cache_path("gpulab"))


def _folder(variable: str, default: Path) -> Path:
    try:
        folder = user_path(os.environ.get(variable) or default).resolve()
    except InputError as error:
        raise InputError(f"{variable}: {error}") from None
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{variable} must name a folder, but {nearest} is a file")
    return folder


def user_path(given: str | Path, base: Path = Path()) -> Path:
    """A path that a user gave, with `~` expanded. It need not exist, but it can be looked up."""
    path = Path(given)
    try:
        path = path.expanduser()
    except (RuntimeError, ValueError):
        if len(path.parts) > 1:  # alone, it is a file whose name starts with a tilde
            raise InputError(f"there is no home folder for {path.parts[0]}", path) from None
    path = base / path
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise InputError(f"cannot use this path: {error.strerror}", path) from None
    except ValueError as error:
        raise InputError(f"cannot use this path: {error}", path) from None
    return path


def named_file(what: str, name_or_path: str, folder: Path, suffix: str, base: Path) -> Path:
    """Resolve a built-in name in `folder`, or else a path relative to `base`."""
    built_in = {path.stem: path for path in folder.glob(f"*{suffix}")}
    if name_or_path in built_in:
        return built_in[name_or_path]
    path = user_path(name_or_path, base)
    if path.is_file():
        return path.resolve()
    if path.suffix or os.sep in name_or_path:
        if path.exists():
            raise InputError(f"the {what} must be a file, not a folder, a pipe or a device", path)
        raise InputError(f"no such {what} file", path)
    raise InputError(unknown(what, name_or_path, built_in))


def write_private(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    handle, staging = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    with os.fdopen(handle, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    Path(staging).replace(path)
