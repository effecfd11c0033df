"""With the H100 quota in use, the next job is admitted to the A100 flavor and runs there."""

from gpulab import Control, Group, Lab, scenario

PRODUCT = "nvidia.com/gpu.product"
H100, A100 = "NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-80GB"

ONE_FLAVOR = Control(
    "the queue has only the H100 flavor",
    replace={"manifests/queue.yaml": "manifests/queue-one-flavor.yaml"},
    fails_at=2,
    instead=dict(pending=1, because="quota-in-use"),
    settle=5,  # Kueue tries the next flavor in the same cycle that would otherwise refuse
)


@scenario(needs=["kueue"], gpus=40, control=ONE_FLAVOR)
def run(lab: Lab) -> None:
    lab.nodes({"nvidia.com/gpu.count": "8"}, labels={PRODUCT: H100})
    lab.nodes({PRODUCT: H100}, count=2, labels={PRODUCT: A100})
    lab.apply("manifests/flavors.yaml")
    lab.apply("manifests/queue.yaml")

    lab.ask("A queue has quota for 16 H100s, then 8 A100s. Which do two 8-GPU jobs get?")
    with lab.step("Two jobs take the first flavor"):
        first = lab.submit("manifests/job.yaml", copies=2)
        lab.expect(first, running=2)
        lab.check("both are on H100s", lambda: models(lab, first) == {H100})

    lab.ask("H100 nodes are still idle, but their quota is used. Does a third job wait?")
    with lab.step("A third falls back to the A100s"):
        third = lab.submit("manifests/job.yaml")
        lab.expect(third, running=1)
        lab.check("it is on A100s", lambda: models(lab, third) == {A100})

    lab.ask("Nodes of both models are idle. Does a fourth job run?")
    with lab.step("A fourth waits, with both quotas in use"):
        fourth = lab.submit("manifests/job.yaml")
        lab.expect(fourth, pending=1, because="quota-in-use")

    lab.ask("A job on H100s ends. Which job gets them: the third, or the fourth?")
    with lab.step("The fourth gets the H100s, and the third stays where it is"):
        lab.finish(first, 1)
        lab.expect(third + fourth, running=2, evicted=0)
        lab.check("the fourth is on H100s", lambda: models(lab, fourth) == {H100})


def models(lab: Lab, group: Group) -> set[str]:
    """The GPU models of the nodes on which a group runs."""
    used = {pod["spec"]["nodeName"] for pod in lab.pods(group)}
    nodes = (node["metadata"] for node in lab.objects("v1", "Node"))
    return {node["labels"][PRODUCT] for node in nodes if node["name"] in used}
