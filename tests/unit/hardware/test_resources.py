import pytest

from gpulab.components.kai.sharing import asks_for_fraction
from gpulab.hardware import gpus, resources

GPU = "nvidia.com/gpu"


def container(count, **fields):
    return {"resources": {"limits": {GPU: count}}, **fields}


def sidecar(count):
    return container(count, restartPolicy="Always")


@pytest.mark.parametrize(
    ("written", "number"),
    [("8", 8), (8, 8), ("8k", 8000), ("1G", 10**9), ("1Gi", 2**30), ("1E", 10**18), ("1e3", 1000)],
)
def test_every_form_of_a_quantity_is_read(written, number):
    assert resources.quantity(written) == gpus.amount(written) == number


@pytest.mark.parametrize(
    ("first", "wanted"),
    [
        ([], 4),
        ([container(2)], 4),
        ([container(6)], 6),
        ([sidecar(4)], 8),
        ([sidecar(1), container(6)], 7),
        ([container(6), sidecar(1)], 6),
    ],
)
def test_sidecars_are_added_and_other_init_containers_run_alone(first, wanted):
    pod = {"spec": {"initContainers": first, "containers": [container(3), container(1)]}}
    assert gpus.requested(pod) == wanted


def test_a_request_wins_over_a_limit_and_overhead_is_added():
    stated = {"requests": {"cpu": "500m"}, "limits": {"cpu": "2", "memory": "1Ki", GPU: "0"}}
    spec = {"containers": [{"resources": stated}, {}], "overhead": {"cpu": "250m"}}
    asked = resources.as_numbers(resources.requests({"spec": spec}))
    assert asked == {"cpu": 0.75, "memory": 1024, "pods": 1}


def test_a_request_of_the_whole_pod_replaces_those_of_its_containers():
    stated = {"resources": {"requests": {"cpu": "1", GPU: "2"}}}
    spec = {"resources": {"requests": {"cpu": "4"}}, "containers": [stated]}
    assert resources.requests({"spec": spec}) == {"cpu": 4, GPU: 2, "pods": 1}


def test_fit_is_exact_and_names_what_is_short():
    tenth, room = resources.parse({"cpu": "100m"}), resources.parse({"cpu": "300m", GPU: "8"})
    assert resources.fits(tenth, resources.minus(room, resources.total([tenth] * 2)))
    assert not resources.fits(tenth, resources.minus(room, resources.total([tenth] * 3)))
    wanted = resources.parse({"cpu": "100m", GPU: "9", "rdma/ib": "2"})
    assert resources.shortfall(wanted, room) == {GPU: 1, "rdma/ib": 2}


@pytest.mark.parametrize(
    ("key", "asks"),
    [
        ("gpu-fraction", True),
        ("gpu-memory", True),
        ("nvidia.com/container.main.gpu-memory.request", True),
        ("nvidia.com/container.main.gpu-memory.limit", True),
        ("gpu-fraction-container-name", False),
        ("example.com/gpu-memory", False),
    ],
)
def test_a_fraction_is_asked_for_in_an_annotation(key, asks):
    assert asks_for_fraction({"metadata": {"annotations": {key: "1"}}}) is asks
    assert not asks_for_fraction({"metadata": {"labels": {key: "1"}}})
    assert not asks_for_fraction({"spec": {}})
