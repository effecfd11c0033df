"""Of two gangs, one runs whole and the other waits whole."""

from gpulab import Control, Lab, scenario

NO_GANG = Control(
    "minAvailable is 1",
    replace={"manifests/gang.yaml": "manifests/gang-of-one.yaml"},
    fails_at=2,
    instead=dict(pending=0, pods=1),
)


@scenario(needs=["volcano"], gpus=24, scales=True, control=NO_GANG)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask(
        "A queue may use 24 GPUs. How much of that does a gang of two 8-GPU pods leave?",
        ["0", "8", "16"],
        answer="8",
    )
    with lab.step("A gang of two pods takes 16 of the 24 GPUs"):
        first = lab.submit("manifests/gang.yaml", copies=1)
        lab.expect(first, running=1, pods=2)

    lab.ask(
        "There is room for one more pod. Does one of a second gang's start?",
        ["yes", "no"],
        answer="no",
    )
    with lab.step("A second starts no pod, though one would fit"):
        second = lab.submit("manifests/gang.yaml", copies=1)
        lab.expect(second, pending=1, pods=0, because="quota")

    lab.ask(
        "The first is deleted. What becomes of the second?",
        ["it goes on waiting", "one pod starts", "both pods start"],
        answer="both pods start",
    )
    with lab.step("When the first is gone, the second runs whole"):
        lab.delete(first)
        lab.expect(second, running=1, pods=2)
