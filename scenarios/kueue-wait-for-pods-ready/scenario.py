"""A gang that never becomes Ready is evicted, and a waiting job gets its quota."""

from gpulab import Control, Lab, scenario

BECOMES_READY = Control(
    "the pods become Ready",
    replace={"manifests/stuck.yaml": "manifests/unstuck.yaml"},
    fails_at=2,
    instead=dict(pending=1, because="quota"),
    settle=3,  # the step has already let the timeout in kueue-values.yaml pass
)


@scenario(
    needs=["kueue"],
    gpus=16,
    scales=True,
    values={"kueue": "kueue-values.yaml"},
    control=BECOMES_READY,
)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask("Two gangs each want the whole quota, and the first never gets Ready. Which runs?")
    with lab.step("One gang takes the whole quota, and a second waits"):
        first = lab.submit("manifests/stuck.yaml")
        lab.expect(first, running=1, hold=0)
        second = lab.submit("manifests/healthy.yaml")
        lab.expect(second, pending=1, because="quota")

    lab.ask("Both have the same priority. Does the second ever run?")
    with lab.step("Not Ready after 10 s, the first goes back to the queue and the second runs"):
        lab.advance("15s", or_wait=True)
        lab.expect(second, running=1, ready=2)
        lab.expect(first, pending=1, because="quota", evicted=1, evicted_because="PodsReadyTimeout")
