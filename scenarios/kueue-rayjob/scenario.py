"""Of two RayJobs, one runs whole and the other waits whole."""

from gpulab import Control, Lab, scenario

RAISED = Control(
    "the quota is raised to 32",
    replace={"manifests/queue.yaml": "manifests/queue-raised.yaml"},
    fails_at=2,
    instead=dict(running=1, pods=3),
)


@scenario(needs=["kueue", "kuberay"], gpus=32, scales=True, control=RAISED)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask("A RayJob has a head and two workers of 8 GPUs. What does it cost a 24-GPU quota?")
    with lab.step("A RayJob takes 16 of the 24 GPUs"):
        first = lab.submit("manifests/gang.yaml")
        lab.expect(first, running=1, pods=3)

    lab.ask("A head needs no GPU. Does a second RayJob's start?")
    with lab.step("A second starts no pod, though the quota has room for one"):
        second = lab.submit("manifests/gang.yaml")
        lab.expect(second, pending=1, pods=0, because="quota")

    lab.ask("A worker is Ready once it has reached its head. Do both get there?")
    with lab.step("The first one's workers have joined their head", needs="containers"):
        lab.expect(first, ready=3)

    lab.ask("The first is deleted. What becomes of the second?")
    with lab.step("When the first is gone, the second runs whole"):
        lab.delete(first)
        lab.expect(second, running=1, pods=3)
