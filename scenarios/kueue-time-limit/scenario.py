"""Jobs with a time limit of an hour take turns in a queue that has room for one."""

from gpulab import Control, Lab, scenario

OUT_OF_TIME = "DeactivatedDueToMaximumExecutionTimeExceeded"

NO_LIMIT = Control(
    "the jobs have no time limit",
    replace={"manifests/job.yaml": "manifests/job-without-limit.yaml"},
    fails_at=2,
    instead=dict(running=1, pending=2, because="quota", evicted=0),
    settle=3,  # the hour has already passed
)


@scenario(needs=["kueue"], gpus=8, control=NO_LIMIT)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask("The queue has room for one of three jobs. What runs after 55 minutes?")
    with lab.step("One job runs for 55 minutes, and two wait"):
        jobs = lab.submit("manifests/job.yaml", copies=3)
        lab.advance("55m")
        lab.expect(jobs, running=1, pending=2, because="quota", evicted=0)

    lab.ask("Each job has a limit of an hour. Do the two that only waited lose theirs too?")
    with lab.step("At its limit the first is stopped, and the second starts"):
        lab.advance("10m")
        lab.expect(jobs, running=1, evicted=1, evicted_because=OUT_OF_TIME)

    lab.ask("Two more hours pass. Does the first job get another turn?")
    with lab.step("Each has had its hour, and none is queued again"):
        lab.advance("2h")
        lab.expect(jobs, running=0, pending=3, because="deactivated", evicted=3)
