"""What a capture has in the place of a container's image."""

import hashlib
from functools import lru_cache

DIGEST_PREFIX = "digest:"
#: In an anonymized capture, before a number. A digest would confirm a guess at the image's name.
ANONYMOUS_PREFIX = "anonymous:"


@lru_cache(maxsize=2**12)
def image_digest(image: str) -> str:
    """Of the reference as it is written, tag included. The digest is itself a valid reference."""
    return DIGEST_PREFIX + hashlib.sha256(image.encode(errors="replace")).hexdigest()[:16]
