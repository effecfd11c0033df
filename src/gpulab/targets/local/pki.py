"""The keys of a local lab."""

from __future__ import annotations

import shutil
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509

from gpulab.model.paths import write_private
from gpulab.tools.certificates import Authority, key_text, new_key

_FILES = ("ca.crt", "server.crt", "server.key", "admin.crt", "admin.key", "tokens.key")


def ensure_pki(folder: Path) -> None:
    """Make every key, unless all are there."""
    if all((folder / file).is_file() for file in _FILES):
        return
    shutil.rmtree(folder, ignore_errors=True)
    authority = Authority()
    server = authority.issue("CN=kube-apiserver", x509.IPAddress(ip_address("127.0.0.1")))
    admin = authority.issue("CN=gpulab,O=system:masters")
    contents = (authority.certificate, *server, *admin, key_text(new_key()))
    for file, content in zip(_FILES, contents, strict=True):
        write_private(folder / file, content)
