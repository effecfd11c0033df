"""A node dies under a gang, which restarts whole on a spare node."""

from gpulab import Control, Group, Lab, scenario

NO_SPARE = Control(
    "there is no spare node",
    vary={"reserved nodes": 2},
    fails_at=2,
    instead=dict(pending=1, pods=0, because="too-large"),
    settle=5,  # Volcano would have placed the new pods within a cycle or two, of a second each
)


@scenario(needs=["volcano"], gpus=24, control=NO_SPARE)
def run(lab: Lab) -> None:
    lab.nodes(
        {"nvidia.com/gpu.count": "8"},
        count=lab.vary("reserved nodes", 3),
        labels={"example.com/reserved": "training"},
    )

    lab.ask("Three nodes are reserved for a gang of two 8-GPU pods. How many are spare?")
    with lab.step("A gang runs on two of three reserved nodes"):
        gang = lab.submit("manifests/gang.yaml")
        lab.expect(gang, running=1, pods=2)

    lab.ask("One of its nodes dies. What becomes of the pod on the other?")
    with lab.step("A node dies, and the whole gang restarts with the spare"):
        before = places(lab, gang)
        (dead,) = lab.fail({"kubernetes.io/hostname": min(before.values())})
        lab.check("the other pod is gone too", lambda: before.keys().isdisjoint(places(lab, gang)))
        lab.expect(gang, running=1, pods=2)
        lab.check(f"neither is on {dead}", lambda: dead not in places(lab, gang).values())

    lab.ask("A second node dies, and one is left. Does one pod run there?")
    with lab.step("With one node left, the gang waits whole"):
        lab.fail({"kubernetes.io/hostname": min(places(lab, gang).values())})
        lab.expect(gang, pending=1, pods=0, because="too-large")

    lab.ask("The nodes are repaired. Must the gang be submitted again?")
    with lab.step("The nodes come back, and so does the gang"):
        lab.restore()
        lab.expect(gang, running=1, pods=2)


def places(lab: Lab, group: Group) -> dict[str, str]:
    """The node of each running pod, by UID: a restarted pod has the name that it had before."""
    return {pod["metadata"]["uid"]: pod["spec"]["nodeName"] for pod in lab.pods(group)}
