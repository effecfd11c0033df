"""The CUDA probe, against a stand-in for the driver's library. That shows nothing of a driver."""

import os
import shutil
import subprocess
import sys

import pytest

from gpulab.fractions import probes

LIBRARY = """
#include <stdlib.h>
static size_t used;
static int setting(const char *name) { return atoi(getenv(name)); }
int cuInit(unsigned flags) { return setting("INIT_ERROR"); }
int cuDeviceGet(int *device, int number) { *device = 7; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &used; return device != 7; }
int cuCtxSetCurrent(void *context) { return context != &used; }
int cuMemAlloc_v2(void *pointer, size_t bytes) {
  return (used += bytes) >> 20 > setting("CEILING_MIB") ? setting("REFUSAL") : 0;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("the stand-in library needs a C compiler")
    folder = tmp_path_factory.mktemp("cuda")
    command = ["cc", "-shared", "-fPIC", "-xc", "-o", folder / "libcuda.so.1", "-"]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    return folder


def ended_with(message):
    return {"status": {"containerStatuses": [{"state": {"terminated": {"message": message}}}]}}


@pytest.mark.parametrize(
    ("settings", "passes", "found"),
    [
        ({}, True, "refused after 3584 MiB, at its limit of 4096 MiB"),
        ({"CEILING_MIB": "80000"}, False, "5120 MiB were granted, past its limit of 4096 MiB"),
        ({"CEILING_MIB": "2048"}, False, "refused after 2048 MiB, well short of its limit"),
        ({"REFUSAL": "999"}, False, "cuMemAlloc failed with CUDA error 999"),
        ({"INIT_ERROR": "100"}, False, "cuInit failed with CUDA error 100"),
    ],
)
def test_only_a_refusal_at_the_limit_passes(library, tmp_path, settings, passes, found):
    env = {
        "LD_LIBRARY_PATH": str(library),
        "CEILING_MIB": "3600",
        "INIT_ERROR": "0",
        "REFUSAL": "2",
    }
    _, *arguments, _ = probes.ceiling_container("any")["command"]
    command = [sys.executable, *arguments, tmp_path / "result"]
    subprocess.run(command, env=os.environ | env | settings, check=True)
    verdict = probes.judge_ceiling(ended_with((tmp_path / "result").read_text()))
    assert verdict[0] is passes and verdict[1].startswith(found)


@pytest.mark.parametrize("message", ["Traceback\nOSError: libcuda.so.1: no such file", "", "7"])
def test_a_probe_that_did_not_finish_fails(message):
    passes, found = probes.judge_ceiling(ended_with(message))
    assert not passes and found.startswith("the probe failed: ")
