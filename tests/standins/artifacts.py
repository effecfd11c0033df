"""Images and charts as a registry stores them: manifests and blobs, known by their digests."""

import gzip
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_CONFIG = "application/vnd.oci.image.config.v1+json"
_LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"
_CHART_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_CHART = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def compressed(content):
    return gzip.compress(content, compresslevel=1, mtime=0)


@dataclass(frozen=True)
class Store:
    """A folder with one file for each digest. Its methods return OCI descriptors."""

    folder: Path

    def add(self, media_type, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = digest_of(content)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / digest).write_bytes(content)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    def image(self, architecture, layers, **config):
        """One platform's image, of layers that are plain tars."""
        platform = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": list(map(digest_of, layers))}
        about = self.add(_CONFIG, platform | {"config": config, "rootfs": rootfs})
        blobs = [self.add(_LAYER, compressed(each)) for each in layers]
        return self._manifest(MANIFEST, config=about, layers=blobs) | {"platform": platform}

    def index(self, *images):
        return self._manifest(INDEX, manifests=images)

    def chart(self, about, archive):
        config, content = self.add(_CHART_CONFIG, about), self.add(_CHART, archive)
        return self._manifest(MANIFEST, config=config, layers=[content])

    def _manifest(self, media_type, **fields):
        return self.add(media_type, {"schemaVersion": 2, "mediaType": media_type, **fields})
