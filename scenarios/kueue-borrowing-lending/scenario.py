"""A queue borrows idle quota, as far as its own limit or the lender's allows."""

from gpulab import Control, Lab, scenario

NO_LIMITS = Control(
    "the borrowing limit is removed",
    replace={"manifests/borrowing-limit.yaml": "manifests/no-limits.yaml"},
    fails_at=1,
    instead=dict(running=6),
)


@scenario(needs=["kueue"], gpus=48, scales=True, control=NO_LIMITS)
def run(lab: Lab) -> None:
    lab.apply("manifests/setup.yaml")

    lab.ask("Vision owns 16 GPUs, and may borrow 8. How many of its six 8-GPU jobs run?")
    with lab.step("Vision runs on its own 16 GPUs and the 8 that it may borrow"):
        lab.apply("manifests/borrowing-limit.yaml")
        vision = lab.submit("manifests/vision.yaml", copies=6)
        lab.expect(vision, running=3, pending=3, because="quota")

    lab.ask("That limit goes, and speech lends at most 16 of its 32. How many run now?")
    with lab.step("With only a lending limit, it stops at the 16 that speech lends"):
        lab.apply("manifests/lending-limit.yaml")
        lab.expect(vision, running=4, pending=2, because="quota")

    lab.ask("Speech submits two jobs. Must one of vision's stop?")
    with lab.step("Speech starts at once on the 16 that it kept back"):
        speech = lab.submit("manifests/speech.yaml", copies=2)
        lab.expect(speech, running=2)
        lab.expect(vision, running=4, pending=2, because="quota", evicted=0)
