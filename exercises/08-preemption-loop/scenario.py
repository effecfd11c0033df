"""Two teams evict each other without end."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "Red and green are both far over their 8 GPUs, and each has one more job to run. They keep "
    "evicting each other, and no job gets anywhere. Stop that. Blue must still get its 8 GPUs "
    "back when it asks.",
    edit=["queues.yaml"],
    hints=[
        "A queue may reclaim while it is below its deserved share of any resource that its job "
        "asks for.",
        "Compare what each queue deserves of CPUs with what its jobs use: one CPU each.",
        "Take `cpu` out of every `deserved`, so that only GPUs count.",
    ],
)


@scenario(needs=["volcano"], gpus=64, fills=True, exercise=EXERCISE)
def run(lab: Lab) -> None:
    lab.apply("queues.yaml")
    with lab.step("Red and green fill the cluster"):
        jobs = lab.submit("red.yaml", copies=4) + lab.submit("green.yaml", copies=4)
        lab.expect(jobs, running=8)
    with lab.step("One more job of each waits, and evicts nothing"):
        jobs += lab.submit("red.yaml", copies=1) + lab.submit("green.yaml", copies=1)
        lab.expect(jobs, running=8, pending=2, evicted=0)
    with lab.step("Blue gets its 8 GPUs back"):
        lab.expect(lab.submit("blue.yaml"), running=1)
