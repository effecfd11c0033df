"""Image mirrors."""

import json
from urllib.parse import urlsplit

from gpulab.support.validation import Rule

#: The type of an inventory setting that holds a mirror's address.
MIRROR_URL = Rule(
    lambda url: isinstance(url, str) and url.startswith(("http://", "https://")),
    "{key} must start with https:// or http://",
)


def hosts_toml(mirror: str) -> str:
    """containerd's settings to try the mirror first. Its path goes after /v2, as for Docker."""
    scheme, host, path, _, _ = urlsplit(mirror)
    root = json.dumps(f"{scheme}://{host}/v2{path.rstrip('/')}")
    return f'[host.{root}]\ncapabilities = ["pull", "resolve"]\noverride_path = true\n'
