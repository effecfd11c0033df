import re

import pytest

from gpulab.documents import dig
from gpulab.hardware.shape import GPU
from gpulab.runner.manifests import read_manifests
from gpulab.runner.needs import Needs, divided, divisor
from gpulab.scenario import loader
from gpulab.support.errors import InputError, NotApplicable

LIBRARY = list(map(loader.load, loader.folders_in(loader.LIBRARY)))
COUNTS_GPUS = re.compile(rf"({GPU}( nominalQuota| \w+Limit)?| gpu (quota|limit))$")


@pytest.mark.parametrize(
    ("needs", "nodes", "by"),
    [
        (Needs(gpus=32, scales=True), [8] * 8, 1),
        (Needs(gpus=32, scales=True), [8] * 3, 2),
        (Needs(gpus=48, scales=True), [8], 8),
        (Needs(gpus=16, scales=True), [4] * 8, 2),  # enough GPUs, but no node fits a pod of 8
        (Needs(gpus=64, scales=True, fills=True), [8] * 4, 2),
        (Needs(), [1], 1),
    ],
)
def test_the_least_division_that_fits_is_taken(needs, nodes, by):
    assert divisor(needs, nodes, "it") == by


@pytest.mark.parametrize(
    ("needs", "nodes", "reason"),
    [
        (Needs(gpus=32), [8], "it needs 32 GPUs, and the lab has 8"),
        (Needs(gpus=48, scales=True), [4], "or an eighth of that, and the lab has 4"),
        (Needs(gpus=64, scales=True, fills=True), [8] * 3, "exactly 64 GPUs"),
    ],
)
def test_what_still_does_not_fit_says_why(needs, nodes, reason):
    with pytest.raises(NotApplicable, match=reason):
        divisor(needs, nodes, "the lab")


def test_gpu_quantities_are_divided_and_nothing_else():
    def manifest(gpus):
        return {
            "replicas": 16,
            "limits": {"nvidia.com/gpu": gpus, "cpu": 16},
            "resources": [
                {"name": "nvidia.com/gpu", "nominalQuota": str(gpus), "lendingLimit": gpus},
                {"name": "cpu", "nominalQuota": 16},
            ],
            "gpu": {"quota": gpus, "limit": -1, "overQuotaWeight": 16},
            "cpu": {"quota": 16},
        }

    assert divided(manifest(16), 4) == manifest(4)


def test_a_quantity_that_does_not_divide_is_an_error():
    with pytest.raises(InputError, match="12 GPUs do not divide by 8"):
        divided({"nvidia.com/gpu": 12}, 8)


@pytest.mark.parametrize(
    "manifest",
    [
        lambda gpus: {"hard": {f"requests.{GPU}": gpus, f"limits.{GPU}": str(gpus), "pods": 16}},
        lambda gpus: {
            "limits": [
                {field: {GPU: gpus} for field in ("min", "max", "default", "defaultRequest")}
                | {"maxLimitRequestRatio": {GPU: 1}}
            ]
        },
        lambda gpus: {"guarantee": {"resource": {GPU: gpus}}, "minResources": {GPU: gpus}},
        lambda gpus: {"gpu": {GPU: gpus, "quota": gpus}},
        lambda gpus: {
            "nodeSelector": {f"{GPU}.count": "8"},
            "labels": {GPU: "16"},
            "annotations": {"gpulab.dev/duration": "90"},
            "tolerations": [{"key": GPU, "value": "16"}],
            "limits": {GPU: gpus},
        },
    ],
    ids=["ResourceQuota", "LimitRange", "Volcano", "under the key gpu", "labels"],
)
def test_every_form_of_a_gpu_quantity_is_divided(manifest):
    assert divided(manifest(16), 8) == manifest(2)


@pytest.mark.parametrize(
    ("manifest", "named"),
    [
        ({"limits": {"nvidia.com/mig-1g.10gb": 8}}, "nvidia.com/mig-1g.10gb"),
        ({"hard": {"requests.nvidia.com/gpu.shared": "8"}}, "requests.nvidia.com/gpu.shared"),
        ({"resources": [{"name": "example.com/gpu", "nominalQuota": 8}]}, "example.com/gpu"),
        ({"annotations": {"gpu-fraction": "0.5"}}, "gpu-fraction"),
        ({"rayStartParams": {"num-gpus": "8"}}, "num-gpus"),
        ({"exactly": {"deviceClassName": "gpu.nvidia.com", "count": 8}}, "gpu.nvidia.com"),
        ({"data": {"queues.yaml": f"max:\n  {GPU}: 16"}}, "the string queues.yaml"),
        ({"annotations": {"minimum": f'{{"{GPU}": "16"}}'}}, "the string minimum"),
    ],
)
def test_gpus_that_cannot_be_divided_stop_a_scenario_from_scaling(manifest, named):
    assert divided(manifest, 1) == manifest
    with pytest.raises(InputError, match=f"{named} cannot be divided.* cannot scale"):
        divided({"spec": [manifest]}, 2)


def leaves(value, path=""):
    """Each scalar by its path. An entry of a list goes by its name too, if it has one."""
    if isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, list):
        parts = ((f"{n}:{dig(item, 'name', default='')}", item) for n, item in enumerate(value))
    else:
        return {path: value}
    return {at: leaf for key, item in parts for at, leaf in leaves(item, f"{path} {key}").items()}


def test_at_least_ten_of_the_library_fit_one_node():
    scaling = [scenario for scenario in LIBRARY if scenario.definition.needs.scales]
    assert len(scaling) >= 10
    for scenario in scaling:
        by = divisor(scenario.definition.needs, [8], "one node")
        files = scenario.folder.glob("manifests/*")
        bodies = [document.body for file in files for document in read_manifests(file)]
        before = leaves(bodies)
        counts = {at: int(n) for at, n in before.items() if COUNTS_GPUS.search(at) and int(n) > 0}
        assert by > 1 and counts, scenario.name
        wanted = before | {at: type(before[at])(count // by) for at, count in counts.items()}
        assert leaves(divided(bodies, by)) == wanted, scenario.name
