"""A Job that wants 8 pods runs with the 5 that its quota allows."""

from gpulab import Control, Lab, scenario

NO_MINIMUM = Control(
    "the Job states no minimum parallelism",
    replace={"manifests/elastic.yaml": "manifests/rigid.yaml"},
    fails_at=1,
    instead=dict(pending=1, pods=0, because="quota"),
    settle=5,  # Kueue tries fewer pods in the same cycle that would otherwise refuse
)


@scenario(needs=["kueue"], gpus=48, scales=True, control=NO_MINIMUM)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask("A Job wants 8 pods of 8 GPUs, and can do with 2. How many does a quota of 40 run?")
    with lab.step("A Job of 8 pods, 64 GPUs in all, meets a 40-GPU quota"):
        sweep = lab.submit("manifests/elastic.yaml")
        lab.expect(sweep, running=1, pods=5)
        lab.check(
            "Kueue lowered the Job's parallelism to 5",
            lambda: [job["spec"]["parallelism"] for job in lab.objects("batch/v1", "Job")] == [5],
        )
