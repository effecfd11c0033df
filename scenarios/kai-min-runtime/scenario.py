"""An urgent job cannot preempt a training job until that has run for two hours."""

from gpulab import Control, Lab, scenario

NO_MINIMUM = Control(
    "the queue has no minimum run time",
    replace={"manifests/queue.yaml": "manifests/queue-without-minimum.yaml"},
    fails_at=2,
    instead=dict(running=1),
)


@scenario(needs=["kai"], gpus=8, control=NO_MINIMUM)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")

    lab.ask("A queue has 8 GPUs. Does a training job of 8 run?")
    with lab.step("A training job fills the queue, and runs for an hour"):
        train = lab.submit("manifests/train.yaml")
        lab.expect(train, running=1)
        lab.advance("1h")

    lab.ask("An inference job of a higher priority arrives. Does it run within half an hour?")
    with lab.step("The inference job waits, as the training job has had less than two hours"):
        inference = lab.submit("manifests/inference.yaml")
        lab.advance("30m")
        lab.expect(inference, pending=1, because="quota")
        lab.expect(train, running=1, evicted=0)

    lab.ask("Forty more minutes pass, 70 since the inference job arrived. Does it run?")
    with lab.step("Two hours after its start, the training job is preempted"):
        lab.advance("40m")
        lab.expect(inference, running=1)
        lab.expect(train, pending=1, because="quota", evicted=1, evicted_because="preemption")
