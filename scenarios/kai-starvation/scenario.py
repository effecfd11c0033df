"""A job larger than its queue's fair share starves, until the queue is given a quota."""

from gpulab import Control, Lab, scenario

NO_QUOTA = Control(
    "no quota is given",
    replace={"manifests/quota.yaml": "manifests/no-quota.yaml"},
    fails_at=3,
    instead=dict(pending=1, pods=0, because="capacity"),
    settle=10,  # KAI would have seen the quota, and reclaimed, within a few cycles of a second
)


@scenario(needs=["kai"], gpus=64, scales=True, fills=True, control=NO_QUOTA)
def run(lab: Lab) -> None:
    lab.apply("manifests/queues.yaml")

    lab.ask("Ten small jobs come before a gang of 32 GPUs. Does the gang get any?")
    with lab.step("Small jobs fill the cluster, with more waiting, and a large one arrives"):
        small = lab.submit("manifests/small.yaml", copies=10)
        lab.expect(small, running=8, pending=2)
        large = lab.submit("manifests/large.yaml")
        lab.expect(large, pending=1, because="capacity")

    lab.ask("Six small jobs finish, two at a time, as new ones arrive. Does the gang start?")
    with lab.step("Six small jobs finish, 48 GPUs in all, and newer ones take every one"):
        for done in (2, 4, 6):
            lab.finish(small, 2)
            small += lab.submit("manifests/small.yaml", copies=2)
            lab.expect(small, running=8, pending=2, finished=done, hold=0)
        lab.expect(large, pending=1, pods=0, because="capacity")

    lab.ask("The gang's queue is given a quota. Does that change anything?")
    with lab.step("Given a quota, the large job reclaims its GPUs at once"):
        lab.apply("manifests/quota.yaml")
        lab.expect(large, running=1, pods=4)
        lab.expect(small, running=4, pending=6, evicted=4, evicted_because="reclaim")
