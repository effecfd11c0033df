"""A team lends its quota, and cannot get it back."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "Training borrows the 16 GPUs that serving leaves idle, which is as it should be. But when "
    "serving needs them, it waits. Let training go on borrowing, and let serving take its own "
    "GPUs back at once.",
    edit=["queues.yaml"],
    hints=[
        "`gpulab why` names the policy that keeps serving from preempting.",
        "Queues in a cohort lend by default, and do not reclaim by default. It is the lender that "
        "must ask for that.",
        "Set `preemption.reclaimWithinCohort: Any` in the `spec` of serving's ClusterQueue.",
    ],
)


@scenario(needs=["kueue"], gpus=48, exercise=EXERCISE)
def run(lab: Lab) -> None:
    lab.apply("queues.yaml")
    with lab.step("Training borrows what serving leaves idle"):
        training = lab.submit("train.yaml", copies=4)
        lab.expect(training, running=4)
    with lab.step("Serving takes its 16 GPUs back"):
        lab.expect(lab.submit("serve.yaml", copies=2), running=2)
        lab.expect(training, running=2, pending=2, evicted=2, evicted_because="reclaim")
