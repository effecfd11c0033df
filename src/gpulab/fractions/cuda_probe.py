"""Runs in a pod: allocates GPU memory until CUDA refuses, and says how far it got.

It needs only Python and the driver's library. Its arguments are the MiB at which to stop, and
the file to write its result to.
"""

import ctypes
import json
import sys
from pathlib import Path

CHUNK_MIB = 64


def allocate(most: int) -> dict[str, object]:
    """The MiB that were granted, and the call that failed with its error code, if one did."""
    cuda = ctypes.CDLL("libcuda.so.1")
    device, context, pointer = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    for call, *arguments in (
        ("cuInit", 0),
        ("cuDeviceGet", ctypes.byref(device), 0),
        ("cuDevicePrimaryCtxRetain", ctypes.byref(context), device),
        ("cuCtxSetCurrent", context),
    ):
        if code := getattr(cuda, call)(*arguments):
            return {"granted": 0, "call": call, "code": code}
    for granted in range(0, most, CHUNK_MIB):
        if code := cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(CHUNK_MIB << 20)):
            return {"granted": granted, "call": "cuMemAlloc", "code": code}
    return {"granted": most}


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(allocate(int(sys.argv[1]))), encoding="utf-8")
