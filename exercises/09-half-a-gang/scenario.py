"""Half of a job holds GPUs, and does nothing with them."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "A training job needs all four of its workers before it can take a step. Another team holds "
    "48 GPUs, so two workers start, and sit idle on 16 GPUs. Make the job hold no GPU until all "
    "four can start.",
    edit=["job.yaml"],
    hints=[
        "`gpulab status` shows the job as partial. What tells Volcano how many pods must start "
        "together?",
        "A smaller job would fit, but it is not the job that was asked for.",
        "Set `minAvailable` to 4.",
    ],
)


@scenario(needs=["volcano"], gpus=64, fills=True, exercise=EXERCISE)
def run(lab: Lab) -> None:
    with lab.step("While another team holds 48 GPUs, the job holds none"):
        other = lab.submit("other-team.yaml")
        lab.expect(other, running=1)
        job = lab.submit("job.yaml")
        lab.expect(job, pending=1, pods=0)
    with lab.step("When that team is done, all four workers start"):
        lab.delete(other)
        lab.expect(job, running=1, pods=4)
