"""High-priority jobs are admitted before low-priority ones that were submitted earlier."""

from gpulab import Control, Lab, scenario

SWAPPED = Control(
    "the priorities are swapped",
    replace={"manifests/priorities.yaml": "manifests/priorities-swapped.yaml"},
    fails_at=2,
    instead=dict(pending=2, because="quota"),
    settle=5,  # this queue never preempts, so who was admitted first stays
)


@scenario(needs=["kueue"], gpus=16, scales=True, control=SWAPPED)
def run(lab: Lab) -> None:
    lab.apply("manifests/priorities.yaml")
    lab.apply("manifests/queue-held.yaml")

    lab.ask("Four jobs join a queue that is on hold, in an idle cluster. Why do they wait?")
    with lab.step("Two low-priority jobs, then two high-priority ones, join a held queue"):
        low = lab.submit("manifests/low.yaml", copies=2)
        high = lab.submit("manifests/high.yaml", copies=2)
        lab.expect(low + high, pending=4, because="held")

    lab.ask("The queue opens, with room for two. Do the first two run, or the two latest?")
    with lab.step("Released, the queue gives its 16 GPUs to the latecomers"):
        lab.apply("manifests/queue-open.yaml")
        lab.expect(high, running=2)
        lab.expect(low, pending=2, because="quota", evicted=0)

    lab.ask("One running job finishes. Who is next?")
    with lab.step("When one finishes, a low-priority job gets its turn"):
        lab.finish(high, 1)
        lab.expect(low, running=1, pending=1, because="quota")
