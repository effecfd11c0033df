"""With usage history, a large job that a stream of small ones would starve gets its turn."""

from gpulab import Control, Lab, scenario

# Prometheus has no such value. Changing any value restarts it, so each run has a fresh history.
NO_HISTORY = Control(
    "history is off",
    values={"kai": {"shardSpec": {"kValue": 0}}, "prometheus": {"run": "control"}},
    fails_at=2,
    instead=dict(pending=1, pods=0, because="capacity"),
    settle=35,  # longer than history takes to turn the shares
)


@scenario(
    needs=["kai", "prometheus"],
    gpus=64,
    fills=True,
    values={"kai": "kai-values.yaml", "prometheus": {"run": "scenario"}},
    control=NO_HISTORY,
)
def run(lab: Lab) -> None:
    lab.apply("manifests/queues.yaml")
    steady = lab.submit("manifests/steady.yaml")
    lab.expect(steady, running=1)

    with lab.plot():
        lab.ask("Small jobs keep the 56 spare GPUs busy. Does a gang of 40 get in?")
        with lab.step("Small jobs come and go on all that is spare, and a large job waits"):
            small = lab.submit("manifests/small.yaml", copies=9)
            lab.expect(small, running=7, pending=2, hold=0)
            large = lab.submit("manifests/large.yaml")
            lab.finish(small, 2)
            lab.expect(small, running=7, finished=2, hold=0)
            lab.expect(large, pending=1, because="capacity")

        lab.ask("Nothing new arrives, and no job ends. Does time alone start the gang?")
        with lab.step("As their usage mounts, its queue's share grows, until it runs"):
            lab.expect(large, running=1, pods=5, timeout=90)

    lab.ask("A third queue runs within its quota. Did it pay for any of this?")
    with lab.step("The guaranteed quota was never touched"):
        lab.expect(steady, running=1, evicted=0)
