"""Which of a lab's nodes a scenario can count on."""

from dataclasses import replace

import pytest

from gpulab.hardware.fake_node import FakeNode, Taint
from gpulab.hardware.labels import GPU
from gpulab.hardware.pools import Pool, PoolShape
from gpulab.hardware.shape import load_shape
from gpulab.labs.options import LabOptions, describe
from gpulab.runner.capacity import shape_for
from gpulab.runner.needs import Needs
from gpulab.support.errors import NotApplicable
from gpulab.targets import target_for

MIXED = load_shape("mixed")
SOFT = Taint(key="spot", effect="PreferNoSchedule")


def fitted(shape, needs, **settings):
    spec = replace(describe(LabOptions()), shape=shape, settings=settings)
    return shape_for(target_for(spec), needs, load_shape(needs.shape) if needs.shape else None)


@pytest.mark.parametrize(
    ("shape", "needs", "by"),
    [
        (MIXED, Needs(gpus=32, scales=True), 1),
        (MIXED, Needs(gpus=64, scales=True), 2),
        (MIXED, Needs(gpus=64, shape="mixed"), 1),
        (PoolShape("a", [Pool("a", 2, gpus=8, taints=[SOFT])]), Needs(gpus=16), 1),
        (
            PoolShape("a", [Pool("a", 1, gpus=8), Pool("b", 4, gpus=2)]),
            Needs(gpus=16, scales=True),
            2,
        ),
    ],
)
def test_tainted_nodes_count_only_for_a_scenario_that_names_the_shape(shape, needs, by):
    assert fitted(shape, needs) == (shape, by)


def test_taints_that_the_inventory_tolerates_count():
    assert fitted(MIXED, Needs(gpus=64, scales=True), tolerations=[{"key": GPU}]) == (MIXED, 1)


@pytest.mark.parametrize(
    ("shape", "needs", "reason"),
    [
        (
            MIXED,
            Needs(gpus=40),
            "shape mixed, apart from 32 GPUs on nodes that are tainted.* has 32",
        ),
        (MIXED, Needs(gpus=32, fills=True), "it needs all of a lab's GPUs"),
        (PoolShape("a", listed=[FakeNode("a", {}, {GPU: "8"}, cordoned=True)]), Needs(), "all of"),
        (replace(MIXED, name="default"), Needs(shape="small"), "this lab is 4 h100 nodes"),
    ],
)
def test_a_scenario_that_the_pools_cannot_hold_says_why(shape, needs, reason):
    with pytest.raises(NotApplicable, match=reason):
        fitted(shape, needs)
