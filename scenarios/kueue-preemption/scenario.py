"""An urgent job evicts a running one to fit within quota."""

from gpulab import Control, Lab, scenario

NO_PREEMPTION = Control(
    "the queue forbids preemption",
    replace={"manifests/queues.yaml": "manifests/queues-no-preemption.yaml"},
    fails_at=2,
    instead=dict(pending=2, because="quota"),
    settle=5,  # Kueue preempts in the same cycle that would otherwise refuse
)


@scenario(needs=["kueue"], gpus=32, scales=True, control=NO_PREEMPTION)
def run(lab: Lab) -> None:
    lab.apply("manifests/queues.yaml")

    lab.ask(
        "A queue has 32 of the 64 GPUs. How many of four 8-GPU jobs run?",
        ["2", "3", "4"],
        answer="4",
    )
    with lab.step("Four routine jobs fill the 32-GPU quota"):
        routine = lab.submit("manifests/routine.yaml", copies=4)
        lab.expect(routine, running=4)

    lab.ask(
        "Half the cluster is idle. Do two urgent jobs go there, wait, or evict someone?",
        ["they go there", "they wait", "they evict two jobs"],
        answer="they evict two jobs",
    )
    with lab.step("Two urgent jobs take the place of two of them"):
        urgent = lab.submit("manifests/urgent.yaml", copies=2)
        lab.expect(urgent, running=2)
        lab.expect(
            routine, running=2, pending=2, because="quota", evicted=2, evicted_because="preemption"
        )
