"""A job's two pods land in different racks."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "This job is ten times slower when its two pods are in different racks. One node of each rack "
    "is out of service. Make the job wait until it can have one rack, and start there.",
    edit=["job.yaml"],
    hints=[
        "The queue's flavor already has a Topology. The job has to ask for a level of it, in an "
        "annotation of its pod template.",
        "A preferred level gives way when no domain has room. A required one does not.",
        "Add the annotation `kueue.x-k8s.io/podset-required-topology: gpulab.dev/rack`.",
    ],
)


@scenario(needs=["kueue"], shape="default", exercise=EXERCISE)
def run(lab: Lab) -> None:
    lab.apply("queue.yaml")
    for node in ("node-1", "node-3", "node-5", "node-7"):
        lab.drain({"kubernetes.io/hostname": node})
    with lab.step("With one node in each rack, the job waits"):
        job = lab.submit("job.yaml")
        lab.expect(job, pending=1, because="topology")
    with lab.step("When the other nodes are back, it runs in one rack"):
        lab.restore()
        lab.expect(job, running=1, pods=2, within="rack")
