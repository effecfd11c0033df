"""An urgent job waits behind routine work."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "Routine jobs fill the team's 32 GPUs, and its urgent job waits. Make the urgent job start at "
    "once, in the place of one routine job. The team gets no more GPUs.",
    edit=["queue.yaml", "urgent.yaml"],
    hints=[
        "Two things are missing: one in the job, and one in the queue.",
        "Defining a WorkloadPriorityClass gives no job that priority. Compare the labels of the "
        "two jobs with `kubectl get jobs -A --show-labels`.",
        "Label the job `kueue.x-k8s.io/priority-class: urgent`, and set "
        "`preemption.withinClusterQueue: LowerPriority` in the ClusterQueue's `spec`.",
    ],
)


@scenario(needs=["kueue"], gpus=40, exercise=EXERCISE)
def run(lab: Lab) -> None:
    lab.apply("queue.yaml")
    with lab.step("Routine jobs fill the quota"):
        routine = lab.submit("routine.yaml", copies=4)
        lab.expect(routine, running=4)
    with lab.step("The urgent job takes the place of one"):
        lab.expect(lab.submit("urgent.yaml"), running=1)
        lab.expect(routine, running=3, pending=1, evicted=1, evicted_because="preemption")
