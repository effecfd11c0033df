"""The versions that fractions need of a node's runtime, and of the GPU Operator's parts."""

import pytest

from gpulab.fractions import readiness


def status(check):
    return "failed" if check.failed else "passed" if check.checked else "not checked"


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [
        ("containerd://2.0.0", "passed"),
        ("containerd://2.1.5-k3s1", "passed"),
        ("containerd://1.7.30", "failed"),
        ("cri-o://1.35.1-2.rhaos4.22.git0a1b2c3.el9", "passed"),
        ("cri-o://1.27.4", "failed"),
        ("docker://28.2.2", "failed"),
        ("", "failed"),
    ],
)
def test_the_runtime_must_have_nri(runtime, expected):
    node = {"status": {"nodeInfo": {"containerRuntimeVersion": runtime}}}
    assert status(readiness._runtime_check(node, "Node a")) == expected


@pytest.mark.parametrize(
    ("toolkit", "operator", "expected"),
    [
        ({"version": "v1.20.1-ubuntu20.04"}, "26.3.3", "passed"),
        ({"version": "v1.20.0-ubi9"}, "26.7.1", "failed"),
        ({}, "26.7.1", "passed"),
        ({}, "26.7.0", "failed"),
        ({}, None, "failed"),
        ({"version": "sha256:" + "9" * 64}, "26.7.1", "not checked"),
        ({"enabled": False, "version": "v1.17.5"}, "26.7.1", "not checked"),
    ],
)
def test_a_pin_of_the_toolkit_wins_over_the_operators_version(toolkit, operator, expected):
    row, _ = readiness.operand_checks({"toolkit": toolkit}, operator)
    assert (row.subject, status(row)) == ("container toolkit", expected)
