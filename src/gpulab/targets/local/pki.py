"""The keys of a local lab."""

import shutil
from pathlib import Path

from gpulab.paths import write_private

_FILES = ("ca.crt", "server.crt", "server.key", "admin.crt", "admin.key", "tokens.key")


def ensure_pki(folder: Path) -> None:
    """Make every key, unless all are there."""
    if all((folder / file).is_file() for file in _FILES):
        return
    from gpulab.kube.certificates import Authority  # slow to import, so etcd starts meanwhile

    shutil.rmtree(folder, ignore_errors=True)
    authority = Authority()
    server = authority.issue("kube-apiserver", "127.0.0.1")
    admin = authority.issue("gpulab", group="system:masters")
    _, token_key = authority.issue("tokens")
    contents = (authority.certificate, *server, *admin, token_key)
    for file, content in zip(_FILES, contents, strict=True):
        write_private(folder / file, content)
