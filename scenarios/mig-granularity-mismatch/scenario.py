"""Quota has room, yet a whole-GPU pod fits no node that is cut into MIG slices."""

from gpulab import Control, Lab, scenario

UNCUT = Control(
    "the nodes are not cut",
    replace={"manifests/layout.yaml": "manifests/layout-uncut.yaml"},
    fails_at=1,
    instead=dict(running=1),
)


@scenario(needs=["kueue"], control=UNCUT)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")
    lab.apply("manifests/layout.yaml")
    (layout,) = (each["data"] for each in lab.objects("v1", "ConfigMap") if "whole" in each["data"])
    lab.nodes(
        labels={"nvidia.com/mig.strategy": "mixed"},
        resources={"nvidia.com/gpu": layout["whole"], "nvidia.com/mig-1g.10gb": layout["slices"]},
    )

    lab.ask("Every GPU is cut into MIG slices. A job has quota for a whole GPU: does it run?")
    with lab.step("Kueue admits a job of one whole GPU, and no node has one"):
        whole = lab.submit("manifests/whole.yaml")
        lab.expect(whole, pending=1, because="capacity")

    lab.ask("Another job asks for one slice. Does it run?")
    with lab.step("A job that asks for a slice runs on the same nodes"):
        sliced = lab.submit("manifests/slice.yaml")
        lab.expect(sliced, running=1)
