"""A queue runs past its quota on idle GPUs, and stops at its limit."""

from gpulab import Control, Lab, scenario

NO_LIMIT = Control(
    "the queue has no limit",
    replace={"manifests/queue.yaml": "manifests/queue-no-limit.yaml"},
    fails_at=2,
    instead=dict(running=6),
)


@scenario(needs=["kai"], gpus=48, scales=True, control=NO_LIMIT)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask("A queue has a quota of 16 GPUs and a limit of 40. How many of four 8-GPU jobs run?")
    with lab.step("Four jobs run on 32 GPUs, twice the queue's quota"):
        jobs = lab.submit("manifests/job.yaml", copies=4)
        lab.expect(jobs, running=4)

    lab.ask("Two more arrive, and half the cluster is idle. Do both run?")
    with lab.step("Of two more, one reaches the limit of 40 and the other waits"):
        jobs += lab.submit("manifests/job.yaml", copies=2)
        lab.expect(jobs, running=5, pending=1, because="quota", evicted=0)
