"""The pod that tries to pass its memory limit, and what its result means."""

import json
from pathlib import Path

from gpulab.documents import Obj, dig
from gpulab.errors import last_lines

_REQUEST_MIB, _LIMIT_MIB = 2048, 4096
#: A CUDA context counts against the limit too, so less than the limit is granted.
_CONTEXT_MIB = 1024
_OUT_OF_MEMORY = 2
#: Each way of sharing a GPU's cores, and its name in the annotation.
MODES = {"time-slicing": "time-slicing", "SM-sharing": "sm-sharing"}


def annotations(mode: str) -> dict[str, str]:
    prefix = "nvidia.com/container.probe."
    return {
        f"{prefix}gpu-memory.request": f"{_REQUEST_MIB}Mi",
        f"{prefix}gpu-memory.limit": f"{_LIMIT_MIB}Mi",
        f"{prefix}gpu-compute.mode": MODES[mode],
    }


def container(image: str) -> Obj:
    script = Path(__file__).with_name("cuda_probe.py").read_text(encoding="utf-8")
    past_the_limit = str(_LIMIT_MIB + _CONTEXT_MIB)
    return {
        "image": image,
        "command": ["python3", "-c", script, past_the_limit, "/dev/termination-log"],
        "env": [{"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "compute,utility"}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def judge(pod: Obj) -> tuple[bool, str]:
    """Whether an ended probe was held to its limit, and what happened."""
    (status,) = dig(pod, "status", "containerStatuses", default=[{}])
    said = dig(status, "state", "terminated", "message") or dig(pod, "status", "message") or ""
    try:
        result = json.loads(said)
        granted = result["granted"]
    except (ValueError, TypeError):
        return False, f"the probe failed: {last_lines(said, 1).strip() or 'it left no message'}"
    limit = f"its limit of {_LIMIT_MIB} MiB"
    if granted > _LIMIT_MIB:
        return False, f"{granted} MiB were granted, past {limit}"
    if (result["call"], result["code"]) != ("cuMemAlloc", _OUT_OF_MEMORY):
        return False, f"{result['call']} failed with CUDA error {result['code']}"
    if granted < _LIMIT_MIB - _CONTEXT_MIB:
        return False, f"refused after {granted} MiB, well short of {limit}"
    return True, f"refused after {granted} MiB, at {limit}"
