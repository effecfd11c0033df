"""A team may not touch GPUs that nobody uses."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "Vision has seven 8-GPU jobs, and only two run while the rest of the cluster idles. Let it "
    "use up to 48 GPUs when they are free, and no more. Its guarantee stays at 16.",
    edit=["queue.yaml"],
    hints=[
        "In KAI, `quota` is what a queue is promised. It is not what stops these jobs.",
        "`limit` is the most that a queue may hold, and -1 means no limit.",
        "Set the GPU `limit` to 48.",
    ],
)


def quotas(lab: Lab) -> dict[str, float]:
    return {queue.name: queue.quota or 0 for queue in lab.queues()}


@scenario(needs=["kai"], gpus=56, exercise=EXERCISE)
def run(lab: Lab) -> None:
    lab.apply("queue.yaml")
    with lab.step("Six jobs run, on a guarantee of two"):
        lab.expect(lab.submit("job.yaml", copies=7), running=6, pending=1)
        lab.check("vision's quota is still 16", lambda: quotas(lab).get("vision") == 16)
