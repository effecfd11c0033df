"""A job that asks for CPUs never leaves a queue for GPUs."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "This job ran until its owner added a request for 16 CPUs, which it needs to load its data. "
    "Now it waits in an empty queue. Make two copies run, with their CPUs.",
    edit=["queue.yaml", "job.yaml"],
    hints=[
        "Read Kueue's own message in `gpulab why`. It is not about GPUs.",
        "A ClusterQueue admits only workloads whose every resource it covers.",
        "Add `cpu` to `coveredResources`, and give it a `nominalQuota` of 32 or more in the same "
        "flavor.",
    ],
)


def cpus(pod: dict) -> str | None:
    return pod["spec"]["containers"][0]["resources"]["requests"].get("cpu")


@scenario(needs=["kueue"], gpus=16, exercise=EXERCISE)
def run(lab: Lab) -> None:
    lab.apply("queue.yaml")
    with lab.step("Two jobs run, with 16 CPUs each"):
        jobs = lab.submit("job.yaml", copies=2)
        lab.expect(jobs, running=2)
        lab.check(
            "each pod asks for 16 CPUs", lambda: list(map(cpus, lab.pods(jobs))) == ["16", "16"]
        )
