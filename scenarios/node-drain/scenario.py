"""A drain moves what it may, and a disruption budget keeps the rest where it is."""

from gpulab import Control, Group, Lab, scenario

WHOLE_NODES = {"nvidia.com/gpu.count": "8"}
RESERVED = {"example.com/reserved": "team"}

NO_BUDGET = Control(
    "the job has no budget",
    replace={"manifests/budgets.yaml": "manifests/budget-chat-only.yaml"},
    fails_at=2,
    instead=dict(running=1, evicted=1),
    settle=3,  # an eviction cannot be taken back
)


@scenario(gpus=16, control=NO_BUDGET)
def run(lab: Lab) -> None:
    (old,) = lab.nodes(WHOLE_NODES, count=1, labels=RESERVED)
    lab.apply("manifests/budgets.yaml")

    lab.ask("A team has one node of 8 GPUs. Do two 2-GPU replicas and a 4-GPU job fit?")
    with lab.step("A service and a training job share a node"):
        chat = lab.submit("manifests/chat.yaml")
        train = lab.submit("manifests/train.yaml")
        lab.expect(chat + train, running=3)

    lab.ask("Each has a budget of minAvailable: 1, and a second node is free. What moves?")
    with lab.step("The drain moves the service, and may not evict the job"):
        _, new = lab.nodes(WHOLE_NODES, count=2, labels=RESERVED)
        lab.drain({"kubernetes.io/hostname": old})
        lab.expect(train, running=1, evicted=0)
        lab.expect(chat, running=2, evicted=2, evicted_because="EvictionByEvictionAPI")
        lab.check(f"the service is on {new}", lambda: nodes(lab, chat) == {new})
        lab.check(f"the job is still on {old}", lambda: nodes(lab, train) == {old})

    lab.ask("Each node has 4 idle GPUs. How many of two more 4-GPU jobs run?")
    with lab.step("The cordoned node takes no new job"):
        more = lab.submit("manifests/train.yaml", copies=2)
        lab.expect(more, running=1, pending=1, because="nodes-full")


def nodes(lab: Lab, group: Group) -> set[str]:
    return {pod["spec"]["nodeName"] for pod in lab.pods(group)}
