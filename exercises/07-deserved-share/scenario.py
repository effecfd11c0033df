"""A queue deserves GPUs, and never gets them."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "Batch fills the cluster while analytics is idle, which is as it should be. Analytics "
    "deserves 16 GPUs, yet its jobs wait. Let it have them at once, and let batch go on using "
    "what is idle.",
    edit=["queues.yaml"],
    hints=[
        "Volcano takes GPUs back only from a queue that allows it. Look at the borrower, not the "
        "lender.",
        "A `capability` on batch would keep the GPUs free, but then they would idle.",
        "Set `reclaimable: true` on batch.",
    ],
)


def quotas(lab: Lab) -> dict[str, float]:
    return {queue.name: queue.quota or 0 for queue in lab.queues()}


@scenario(needs=["volcano"], gpus=64, fills=True, exercise=EXERCISE)
def run(lab: Lab) -> None:
    lab.apply("queues.yaml")
    with lab.step("Alone, batch takes all 64 GPUs"):
        batch = lab.submit("batch.yaml", copies=8)
        lab.expect(batch, running=8)
    with lab.step("Analytics gets the 16 that it deserves"):
        lab.expect(lab.submit("report.yaml", copies=2), running=2)
        lab.check("batch's share is still 48", lambda: quotas(lab).get("batch") == 48)
