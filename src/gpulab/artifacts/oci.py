"""Programs from published images.

An image's cache entry holds its files in `root/`, its program again as `bin/NAME`, and
`image.json`. The digest of its first pull is kept apart, so that it outlasts a damaged entry.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from gpulab.artifacts.cache import Entry
from gpulab.artifacts.registry import Crane, PullError, PullFailure, architecture, mirrored
from gpulab.documents import Obj
from gpulab.documents.stored import read_stored, write_stored
from gpulab.spec.values import fingerprint
from gpulab.support import progress
from gpulab.support.paths import cache

_DIGEST_VERSION = 1
_PROGRAM_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")
_REPORT_EVERY = 3.0
_MIB = 2**20


@dataclass(frozen=True)
class ImageConfig:
    """What a pulled image says of its program."""

    digest: str
    #: The program's path within the image.
    program: str
    env: dict[str, str]
    workdir: str

    @classmethod
    def read(cls, entry_folder: Path) -> ImageConfig:
        return cls(**json.loads((entry_folder / "image.json").read_bytes()))


@dataclass(frozen=True)
class Image:
    #: With its registry, and without its tag.
    name: str
    tag: str
    #: The program of this name in its bin folders or, if there is none, its entrypoint.
    program: str

    def entry(self, registry: str | None = None, crane: str | None = None) -> Entry:
        """The same entry whichever mirror fills it. `crane` is that program's version."""
        recipe = fingerprint(self.name, self.program, architecture())
        fill = partial(_fill, self, Crane(registry, crane))
        return Entry(f"{self.program}-image", self.tag, recipe, fill)

    def __str__(self) -> str:
        return f"{self.name}:{self.tag}"


@dataclass(frozen=True)
class _ImageMetadata:
    digest: str
    layers: list[Obj]
    config: Obj


#: What `check_pullable` fetched, kept for the pull: Docker Hub rations manifests.
_fetched_metadata: dict[tuple[Image, Crane], _ImageMetadata] = {}


def check_pullable(image: Image, crane: Crane) -> None:
    """Raise unless the registry serves its manifest and a blob. Blobs come from other hosts."""
    with _as_pull_errors(image, crane):
        _fetched_metadata[image, crane] = _fetch_metadata(image, crane)


def _fetch_metadata(image: Image, crane: Crane) -> _ImageMetadata:
    reference, text = mirrored(str(image), crane.mirror), crane.manifest(str(image))
    digest, manifest = f"sha256:{hashlib.sha256(text).hexdigest()}", json.loads(text)
    if _digest_file(image).exists():
        _check_digest(reference, digest, _digest_file(image))
    config = json.loads(crane.blob(str(image), manifest["config"]["digest"]))
    if (platform := f"{config['os']}/{config['architecture']}") != f"linux/{architecture()}":
        raise PullError.from_output(reference, f"no child with platform other than {platform}")
    return _ImageMetadata(digest, manifest["layers"], config)


@contextmanager
def _as_pull_errors(image: Image, crane: Crane) -> Iterator[None]:
    import tarfile
    import zlib

    reference = mirrored(str(image), crane.mirror)
    try:
        yield
    except (OSError, tarfile.TarError, EOFError, zlib.error, ValueError, KeyError) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise PullError.from_output(reference, os.strerror(error.errno)) from None
        fix = "check the pin and any mirror, or set GPULAB_SOURCE=build"
        raise PullError(
            reference, PullFailure("the image cannot be unpacked", fix), repr(error)
        ) from None


def _fill(image: Image, crane: Crane, folder: Path) -> None:
    with _as_pull_errors(image, crane):
        _pull(image, crane, folder)


def _pull(image: Image, crane: Crane, folder: Path) -> None:
    from gpulab.artifacts import archives

    metadata = _fetched_metadata.pop((image, crane), None) or _fetch_metadata(image, crane)
    digest, config = metadata.digest, metadata.config
    blobs = _download(image, crane, metadata.layers, folder)
    (root := folder / "root").mkdir()
    for layer in metadata.layers:
        archives.apply_layer(root, blobs[layer["digest"]])
    for blob in blobs.values():
        blob.unlink()

    settings = config.get("config") or {}
    candidates = [f"{home}/{image.program}" for home in _PROGRAM_FOLDERS]
    candidates += (settings.get("Entrypoint") or settings.get("Cmd") or [])[:1]
    workdir = settings.get("WorkingDir") or "/"
    files = (archives.resolve_in_root(root, str(Path(workdir, path))) for path in candidates)
    if (program := next(filter(Path.is_file, files), None)) is None:
        raise ValueError(f"the image has neither a program named {image.program} nor an entrypoint")
    (folder / "bin").mkdir()
    (folder / "bin" / image.program).hardlink_to(program)
    env = dict(variable.partition("=")[::2] for variable in settings.get("Env") or [])
    found = ImageConfig(digest, f"/{program.relative_to(root)}", env, workdir)
    (folder / "image.json").write_text(json.dumps(asdict(found)))
    write_stored(_digest_file(image), _DIGEST_VERSION, {"image": str(image), "digest": digest})


def _digest_file(image: Image) -> Path:
    return cache() / "digests" / f"{image.entry().path.name}.json"


def _check_digest(reference: str, digest: str, digest_file: Path) -> None:
    first = read_stored(digest_file, _DIGEST_VERSION, lambda body: body["digest"], "delete it")
    if first != digest:
        cause = f"the image's digest is now {digest}, and was {first} at its first pull"
        fix = f"if you trust the new image, delete {digest_file}"
        raise PullError(reference, PullFailure(cause, fix, forbids_build=True))


def _download(image: Image, crane: Crane, blobs: list[Obj], folder: Path) -> dict[str, Path]:
    reference = mirrored(str(image), crane.mirror)
    files = {blob["digest"]: folder / f"blob-{number}" for number, blob in enumerate(blobs)}
    total, reported = sum(blob["size"] for blob in blobs) / _MIB, time.monotonic()

    def report(received: int) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_EVERY:
            reported = time.monotonic()
            progress.say(f"  {image.program}: {received / _MIB:.0f} of {total:.0f} MiB")

    progress.say(f"Pulling {reference}, {total:.0f} MiB")
    crane.download(str(image), files, report)  # crane checks each against its digest
    return files
