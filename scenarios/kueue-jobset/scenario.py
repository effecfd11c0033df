"""Of two JobSets, one runs whole and the other waits whole."""

from gpulab import Control, Lab, scenario

RAISED = Control(
    "the quota is raised to 32",
    replace={"manifests/queue.yaml": "manifests/queue-raised.yaml"},
    fails_at=2,
    instead=dict(running=1, pods=2),
)


@scenario(needs=["kueue", "jobset"], gpus=32, scales=True, control=RAISED)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask("A JobSet has two Jobs of 8 GPUs. What does it cost a 24-GPU quota?")
    with lab.step("A JobSet takes 16 of the 24 GPUs"):
        first = lab.submit("manifests/gang.yaml")
        lab.expect(first, running=1, pods=2)

    lab.ask("8 GPUs of quota are left. Does a second JobSet's learner start on them?")
    with lab.step("A second starts no pod, though the quota has room for one"):
        second = lab.submit("manifests/gang.yaml")
        lab.expect(second, pending=1, pods=0, because="quota")

    lab.ask("The first is deleted. What becomes of the second?")
    with lab.step("When the first is gone, the second runs whole"):
        lab.delete(first)
        lab.expect(second, running=1, pods=2)
