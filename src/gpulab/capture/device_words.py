"""The words about DRA devices that name nobody, and the selectors that anonymizing must drop."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from gpulab.capture.claim_fields import DEVICE_FIELDS
from gpulab.capture.fixed_words import is_fixed_word
from gpulab.capture.model import Capture, NotCopied
from gpulab.hardware.gpus import DRA_DRIVER
from gpulab.kube.objects import Kind
from gpulab.observe.usage import RESOURCE_SLICE

#: NVIDIA's drivers and classes, and the domain of Kubernetes' own attributes.
PUBLIC_NAMES = (
    *(DRA_DRIVER, "mig.nvidia.com", "vfio.gpu.nvidia.com", "compute-domain.nvidia.com"),
    *("compute-domain-daemon.nvidia.com", "compute-domain-default-channel.nvidia.com"),
    "resource.kubernetes.io",
)
_WORD = re.compile(
    r"type|id|index|uuid|parentUUID|productName|brand|architecture|profile|addressingMode|memory"
    r"|cudaComputeCapability|(cudaD|d)riverVersion|pciBusID|pcieRoot|multiprocessors"
    r"|gpu|mig|vfio|channel|daemon|Nvidia|HMM|ATS|\d+g\.\d+gb|(pci)?[\da-f]{4}(:[\da-f]{2})+(\.\d)?"
)
_CEL = re.compile(
    r"device|driver|attributes|capacity|in|has|quantity|semver|compareTo|is(Greater|Less)Than"
    r"|lowerAscii|matches|contains|(starts|ends)With|major|minor"
)
_TOKEN = re.compile(r"""'([^']*)'|"([^"]*)"|(\w+)""")


def is_public(word: str) -> bool:
    as_label = word.replace(" ", "-")
    return (
        word in PUBLIC_NAMES
        or bool(_WORD.fullmatch(word))
        or any(map(is_fixed_word, (as_label, as_label.lower())))
    )


def without_private_selectors(capture: Capture) -> Capture:
    """A CEL selector stays if it has only public words, and reads no value that is replaced."""
    replaced = {
        key.rpartition("/")[2]
        for found in capture.all(RESOURCE_SLICE)
        for device in found.get("spec", {}).get("devices", ())
        for key, value in device.get("attributes", {}).items()
        if not all(is_public(each) for each in value.values() if isinstance(each, str))
    }
    lost = []

    def edited(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(edited, value))
        if not isinstance(value, dict):
            return value
        if "expression" in value and not _can_stay(value["expression"], replaced):
            lost.append(value)
            return {"expression": "true"}
        return {key: item if key == "metadata" else edited(item) for key, item in value.items()}

    objects = tuple(edited(o) if Kind.of(o) in DEVICE_FIELDS else o for o in capture.objects)
    why = "they may hold names, so each now selects every device"
    named = [NotCopied(f"selectors of DRA devices ({len(lost)})", why)] if lost else []
    return replace(capture, objects=objects, left_out=(*capture.left_out, *named))


def _can_stay(expression: str, replaced: Collection[str]) -> bool:
    words = ["".join(groups) for groups in _TOKEN.findall(expression)]
    return all(word not in replaced and (_CEL.fullmatch(word) or is_public(word)) for word in words)
