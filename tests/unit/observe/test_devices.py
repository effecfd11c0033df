"""Which DRA devices can be counted, and which claims."""

import pytest

from gpulab.observe import devices
from gpulab.observe.devices import Stock, resource_of

GPUS = "gpu.nvidia.com"
RESOURCE = resource_of(GPUS)


@pytest.fixture
def mixed(recorded):
    """One pod holds both devices of `node-4`."""
    return recorded("mixed-devices")


def selecting(mixed, expression):
    mixed.all("DeviceClass")[0]["spec"] = {"selectors": [{"cel": {"expression": expression}}]}
    listed = mixed.all("ResourceSlice")[0]["spec"]["devices"]
    for device, sort in zip(listed, ("gpu", "mig"), strict=True):
        device["attributes"] = {"type": {"string": sort}}
    return Stock(mixed.snapshot())


def test_a_class_has_the_devices_that_its_comparisons_select(mixed):
    stock = selecting(
        mixed, f"device.driver == '{GPUS}' && device.attributes['{GPUS}'].type == 'gpu'"
    )
    assert stock.offered == {"node-4": {RESOURCE: 1}}
    assert list(stock.held.values()) == [{RESOURCE: 1}]


@pytest.mark.parametrize(
    "expression",
    [
        f"device.driver == '{GPUS}' || true",
        f"device.driver != '{GPUS}'",
        f"device.attributes['{GPUS}'].absent == 'gpu'",
    ],
)
def test_any_other_selector_is_not_evaluated(mixed, expression):
    assert not selecting(mixed, expression).counted


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("ResourceSlice", lambda found: found["spec"]["pool"].update(resourceSliceCount=2)),
        ("ResourceSlice", lambda found: found["spec"].pop("nodeName")),
        ("ResourceSlice", lambda found: found["spec"]["devices"][0].update(taints=[{}])),
        ("ResourceClaim", lambda found: found["status"]["reservedFor"].append({"name": "other"})),
        ("ResourceClaim", lambda found: found["status"].pop("reservedFor")),
    ],
)
def test_a_device_that_is_not_plain_or_has_no_one_holder_is_not_counted(mixed, kind, edit):
    assert Stock(mixed.snapshot()).counted == {RESOURCE}
    edit(mixed.all(kind)[0])
    assert not Stock(mixed.snapshot()).counted


@pytest.mark.parametrize(
    ("more", "scheduler", "asked"),
    [
        ({}, "default-scheduler", {RESOURCE: 2}),
        ({}, "volcano", None),
        ({"selectors": [{"cel": {"expression": "true"}}]}, "default-scheduler", None),
        ({"allocationMode": "All"}, "default-scheduler", None),
    ],
)
def test_only_a_plain_count_under_kube_scheduler_is_evaluated(mixed, more, scheduler, asked):
    (claim,) = mixed.all("ResourceClaim")
    claim["status"] = {}
    claim["spec"]["devices"]["requests"][0]["exactly"] |= more
    status = {
        "resourceClaimStatuses": [{"name": "a", "resourceClaimName": claim["metadata"]["name"]}]
    }
    pod = {"metadata": claim["metadata"], "spec": {"schedulerName": scheduler}, "status": status}
    assert devices.asked(pod, {"name": "a"}, mixed.snapshot()) == asked
