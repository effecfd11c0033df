import pytest

from gpulab.errors import InputError, NotApplicable
from gpulab.runner.manifests import read_manifests
from gpulab.runner.needs import Needs
from gpulab.runner.scaling import divided, divisor
from gpulab.scenario import loader

LIBRARY = list(map(loader.load, loader.folders_in(loader.LIBRARY)))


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


def test_at_least_ten_of_the_library_fit_one_node():
    scaling = [scenario for scenario in LIBRARY if scenario.definition.needs.scales]
    assert len(scaling) >= 10
    for scenario in scaling:
        by = divisor(scenario.definition.needs, [8], "one node")
        files = scenario.folder.glob("manifests/*")
        bodies = [document.body for file in files for document in read_manifests(file)]
        assert divided(bodies, by) != bodies
