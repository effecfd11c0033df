"""Fractions, sidecars, MIG slices and DRA devices, and requests that no node can meet."""

from types import SimpleNamespace

import pytest

from gpulab.components import CATALOG
from gpulab.components.kai.scheduler import KAI
from gpulab.hardware.shape import GPU, LEVELS
from gpulab.observe import fit
from gpulab.observe.picture import picture
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Cause, Request
from gpulab.report.gpu_map import draw
from gpulab.runner.capacity import check_free, check_sharing
from gpulab.support.errors import LabError, NotApplicable
from gpulab.targets.gpu_nodes.target import GpuNodesTarget
from gpulab.targets.kind.target import KindTarget
from gpulab.targets.local.target import LocalTarget

SLICE = "nvidia.com/mig-1g.10gb"


@pytest.fixture
def mixed(recorded):
    return recorded("mixed-devices")


def seen(recording):
    return picture(recording.snapshot(), CATALOG, LEVELS)


def short(holder):
    return holder.partition("/")[2]


@pytest.mark.parametrize("reserved", [True, False])
def test_a_shared_gpu_counts_once(mixed, reserved):
    if not reserved:
        mixed.remove("Pod", "gpu-reservation")
    node = seen(mixed).nodes[0]
    assert sorted(map(short, node.holders)) == ["pair", "pair", "sized"]
    parts = sorted((short(s.holder), s.portion, s.memory) for gpu in node.shared for s in gpu)
    assert parts == [("pair", 0.6, None), ("pair", 0.6, None), ("sized", 0.74, 60000)]


def test_each_workload_shows_what_it_holds_and_reservations_are_no_workloads(mixed):
    rows = (row for row in seen(mixed).workloads if row.pods)
    assert {row.name: (row.gpus, row.gpu_fraction, row.devices) for row in rows} == {
        "pair": (0, 1.2, {}),
        "sized": (0, 0.74, {}),
        "sidecar": (3, 0, {}),
        "sliced": (0, 0, {SLICE: 2}),
        "claimant": (0, 0, {"gpu.nvidia.com": 2}),
        "ignored": (0, 0, {}),
    }


def test_a_reservation_that_nothing_shares_still_holds_its_gpu(mixed):
    mixed.remove("Pod", "sized")
    node = seen(mixed).nodes[0]
    assert (len(node.holders), len(node.shared)) == (3, 2)
    assert short(node.whole[0]).startswith("gpu-reservation")


def test_the_map_shows_them_all(mixed):
    lines = [line.plain for line in draw(seen(mixed))]
    assert "node-2  [CCC]" in lines[0]
    assert (lines[0].count("(B.)"), lines[0].count("(D.)")) == (2, 1)
    assert lines[5:9] == [
        "gpu.nvidia.com  2 of 2 in use",
        "  node-4  [AA]",
        f"{SLICE}  2 of 7 in use",
        "  node-3  [EE.....]",
    ]


def test_none_of_their_gpus_is_called_free(mixed):
    mixed.all("Node", "node-4")[0]["status"]["allocatable"][GPU] = "3"
    check_free(mixed.snapshot(), 1, {})
    with pytest.raises(LabError, match="needs 2 free GPUs, and the lab has 1") as raised:
        check_free(mixed.snapshot(), 2, {})
    for held in ("2 shared GPUs", "3 GPUs", f"2 of {SLICE}", "2 of gpu.nvidia.com"):
        assert f"  {held} are held by Pod" in str(raised.value)
    assert "reservation" not in str(raised.value)


def test_fit_counts_every_resource(mixed):
    pods = Request([(pod, 1) for pod in mixed.all("Pod", "many-slices")])
    assert fit.explain(pods, mixed.snapshot()).obstacle.numbers[0].resource == SLICE
    mixed.remove("Pod", "sliced")
    assert fit.explain(pods, mixed.snapshot()).obstacle is None


@pytest.mark.parametrize("huge", ["1G", "1Gi", "1E"])
def test_a_huge_quantity_is_drawn_as_a_count(mixed, huge):
    mixed.all("Node", "node-2")[0]["status"]["allocatable"][GPU] = huge
    mixed.all("Pod", "sidecar")[0]["spec"]["containers"][0]["resources"]["requests"][GPU] = huge
    lines = [line.plain for line in draw(seen(mixed))]
    assert f" of {seen(mixed).nodes[1].gpus}]" in lines[0] and len(lines[0]) < 200


@pytest.mark.parametrize("gone", [("Pod", "sidecar"), ("ResourceClaim", "claimant")])
def test_memory_that_fits_no_gpu_is_capacity_only_while_none_has_room(mixed, gone):
    refusal = mixed.workloads()["late"].refusal
    assert (refusal.cause, refusal.inferred) == (Cause.CAPACITY, True)
    mixed.remove(*gone)
    assert mixed.workloads()["late"].refusal.cause is Cause.UNEXPLAINED


@pytest.mark.parametrize("name", ["mistyped", "mistyped-kai"])
def test_a_resource_is_misconfigured_until_a_node_lists_it(mixed, name):
    refusal = mixed.workloads()[name].refusal
    assert (refusal.reason, refusal.inferred) == ("unknown-resource", True)
    assert refusal.why.fix == "no node lists nvidia.com/gpus: ask for nvidia.com/gpu"
    mixed.all("Node", "node-8")[0]["status"]["allocatable"]["nvidia.com/gpus"] = "0"
    assert mixed.workloads()[name].refusal.reason == "too-large"


def test_a_resource_that_a_device_class_serves_is_not_misconfigured(mixed):
    mixed.all("DeviceClass")[0]["spec"]["extendedResourceName"] = "nvidia.com/gpus"
    assert mixed.workloads()["mistyped"].refusal.cause is Cause.CAPACITY


def test_a_known_cause_does_not_pass_for_unexplained():
    assert [c for c in Cause if Reason.NO_SUCH_QUEUE.matches(c)] == ["misconfigured"]
    assert [r for r in Reason if r.matches("unexplained")] == ["unexplained"]


def test_sharing_is_skipped_only_where_real_containers_meet_fake_gpus():
    def check(target, on):
        check_sharing(
            SimpleNamespace(features=target.features), KAI, {"global": {"gpuSharing": on}}
        )

    check(LocalTarget, True)
    check(GpuNodesTarget, True)
    check(KindTarget, False)
    with pytest.raises(NotApplicable, match="has no NVIDIA driver"):
        check(KindTarget, True)
