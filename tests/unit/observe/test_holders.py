"""Who is named as holding the quota that a workload lacks."""

from decimal import Decimal

import pytest

from gpulab.observe.holders import Holdings
from gpulab.observe.snapshot import Snapshot


def cheapest(missing, owner="", **held):
    def job(called):
        metadata = {"name": called, "uid": called, "creationTimestamp": "2026-01-01T00:00:00Z"}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}

    holdings = Holdings(((job(called), Decimal(n)) for called, n in held.items()), Snapshot({}))
    return sorted(holder["metadata"]["name"] for holder, _ in holdings.cheapest(missing, owner))


@pytest.mark.parametrize(
    ("missing", "named"),
    [(8, ["eight"]), (3, ["one", "two"]), (4, ["eight"]), (10, ["eight", "two"]), (12, ["huge"])],
)
def test_the_holders_free_what_is_missing_and_little_more(missing, named):
    assert cheapest(missing, huge=64, one=1, eight=8, two=2) == named


def test_a_workload_is_not_its_own_holder():
    assert cheapest(8, owner="own", own=8, other=16) == ["other"]


def test_nobody_is_named_if_nothing_is_missing():
    assert cheapest(0, one=1) == []
