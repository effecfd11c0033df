"""Which GPUs a probe could have."""

import pytest

from gpulab.components.kai.sharing import gpus_in_use


def pod(gpus=0, **labels):
    container = {"name": "work", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    return {"metadata": {"labels": labels}, "spec": {"nodeName": "a", "containers": [container]}}


@pytest.mark.parametrize("is_reserved", [True, False])
def test_a_shared_gpu_counts_once_with_or_without_its_reservation(is_reserved):
    group = {"runai-gpu-group": "one"}
    several = {"runai-gpu-group/one": "one", "runai-gpu-group/two": "two"}
    pods = [pod(3), pod(**group), pod(**several), *[pod(1, **group)] * is_reserved]
    assert gpus_in_use(pods) == {"a": 5}
