"""Devices that pods claim count against quota, as GPUs that they request do."""

from gpulab import Control, Lab, scenario

RAISED = Control(
    "the quota is raised to 6",
    replace={"manifests/queue.yaml": "manifests/queue-raised.yaml"},
    fails_at=1,
    instead=dict(running=6),
)


@scenario(needs=["kueue", "dra"], gpus=0, control=RAISED)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask("There are 16 devices and a quota of 4. How many of six jobs get to claim one?")
    with lab.step("Six jobs claim a device each, under a quota of four"):
        jobs = lab.submit("manifests/job.yaml", copies=6)
        lab.expect(jobs, running=4, pending=2, because="quota")
        lab.check("four claims hold four different devices", lambda: len(allocated(lab)) == 4)

    lab.ask("Each container checks that it has its device. Do all four stay up?")
    with lab.step("The driver has prepared a device in each container", needs="containers"):
        lab.expect(jobs, running=4, ready=4, finished=0, hold=3)


def allocated(lab: Lab) -> set[tuple[str, str]]:
    statuses = (claim["status"] for claim in lab.objects("resource.k8s.io/v1", "ResourceClaim"))
    return {
        (result["pool"], result["device"])
        for status in statuses
        if "allocation" in status
        for result in status["allocation"]["devices"]["results"]
    }
