"""Inference jobs evict training jobs from a full queue."""

from gpulab import Control, Lab, scenario

EQUAL = Control(
    "the priorities are equal",
    replace={"manifests/inference.yaml": "manifests/inference-as-train.yaml"},
    fails_at=2,
    instead=dict(pending=2, because="quota"),
    settle=5,  # KAI would have evicted within a cycle or two, of a second each
)


@scenario(needs=["kai"], gpus=32, scales=True, control=EQUAL)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask("A queue has 32 of the 64 GPUs. How many of four 8-GPU training jobs run?")
    with lab.step("Four training jobs fill the queue's 32 GPUs"):
        train = lab.submit("manifests/train.yaml", copies=4)
        lab.expect(train, running=4)

    lab.ask("Do two inference jobs go to the idle nodes, wait, or evict someone?")
    with lab.step("Two inference jobs take the place of two of them"):
        inference = lab.submit("manifests/inference.yaml", copies=2)
        lab.expect(inference, running=2)
        lab.advance("10s", or_wait=True)  # until the evicted Jobs have made new pods
        lab.expect(
            train, running=2, pending=2, because="quota", evicted=2, evicted_because="preemption"
        )
