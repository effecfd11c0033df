"""A gang waits for ever in a cluster with idle GPUs."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "Research's gang of three 8-GPU pods never starts, though half the cluster is idle. Make it "
    "run. Production never uses more than 32 GPUs, and must keep them. Promise no more GPUs than "
    "the 64 that there are.",
    edit=["queues.yaml"],
    hints=[
        "`gpulab why` shows what the gang asks for, and what its queue has.",
        "Kueue admits against quota, and does not look at idle nodes. Whose quota goes unused?",
        "Move 8 GPUs of `nominalQuota` from production to research.",
    ],
)


@scenario(needs=["kueue"], gpus=64, exercise=EXERCISE)
def run(lab: Lab) -> None:
    lab.apply("queues.yaml")
    with lab.step("Production and the gang both run"):
        serving = lab.submit("serve.yaml", copies=4)
        gang = lab.submit("gang.yaml")
        lab.expect(serving, running=4)
        lab.expect(gang, running=1, pods=3)
        lab.check(
            "the quotas add up to 64 GPUs at most", lambda: sum(q.quota for q in lab.queues()) <= 64
        )
