"""Image mirrors."""

from __future__ import annotations

import json
from urllib.parse import urlsplit

from gpulab.model.spec import LabSpec


def check(lab: LabSpec, *settings: str) -> None:
    for setting in settings:
        if not lab.settings.get(setting, "https://").startswith(("http://", "https://")):
            raise lab.error(f"{setting} must start with https:// or http://")


def hosts_toml(mirror: str) -> str:
    """Has containerd ask the mirror first. A path in it comes after /v2, as it does for Docker."""
    scheme, host, path, _, _ = urlsplit(mirror)
    root = json.dumps(f"{scheme}://{host}/v2{path.rstrip('/')}")
    return f'[host.{root}]\ncapabilities = ["pull", "resolve"]\noverride_path = true\n'
