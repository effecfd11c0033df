"""KAI places a PodGang whole, with each clique in the block that it requires, or not at all."""

from gpulab import Control, Lab, scenario

DEFAULT_SCHEDULER = Control(
    "the second set goes to the default scheduler",
    replace={"manifests/search.yaml": "manifests/search-default-scheduler.yaml"},
    fails_at=2,
    instead=dict(running=0, pending=0, pods=4),
)


def blocks(lab: Lab, clique: str) -> set[str]:
    """The blocks to which a clique's pods are bound."""
    # On a cluster with its own label for blocks, gpulab has put that in the Topology.
    topologies = lab.objects("kai.scheduler/v1alpha1", "Topology")
    (topology,) = (each for each in topologies if each["metadata"]["name"] == "serving")
    label = topology["spec"]["levels"][0]["nodeLabel"]
    nodes = {node["metadata"]["name"]: node for node in lab.objects("v1", "Node")}
    return {
        nodes[pod["spec"]["nodeName"]]["metadata"]["labels"][label]
        for pod in lab.objects("v1", "Pod")
        if pod["metadata"]["labels"]["grove.io/podclique"] == clique and "nodeName" in pod["spec"]
    }


@scenario(needs=["kai", "grove"], shape="default", control=DEFAULT_SCHEDULER)
def run(lab: Lab) -> None:
    lab.apply("manifests/setup.yaml")

    lab.ask("A block has four nodes. Prefill needs three in one block, and decode two. Where?")
    with lab.step("The gang runs, with prefill in one block and decode in the other"):
        chat = lab.submit("manifests/chat.yaml")
        lab.expect(chat, running=1, pods=6)
        lab.check("prefill is in one block", lambda: len(blocks(lab, "chat-0-prefill")) == 1)
        lab.check(
            "decode is in the other",
            lambda: len(blocks(lab, "chat-0-decode") - blocks(lab, "chat-0-prefill")) == 1,
        )

    lab.ask("Three nodes are free, and a second set needs five. How many of its pods start?")
    with lab.step("A gang that does not fit starts no pod, not even its frontend"):
        search = lab.submit("manifests/search.yaml")
        lab.expect(search, pending=1, pods=0, because="capacity")
        lab.delete(search)

    lab.ask("A third set needs only three nodes, for its prefill. Does it run?")
    with lab.step("Three nodes are free, but in no one block, so a smaller gang waits too"):
        embed = lab.submit("manifests/embed.yaml")
        lab.expect(embed, pending=1, pods=0, because="topology")

    lab.ask("The first set is deleted. What becomes of the third?")
    with lab.step("It starts once a block has room"):
        lab.delete(chat)
        lab.expect(embed, running=1, pods=4)
        lab.check("prefill is in one block", lambda: len(blocks(lab, "embed-0-prefill")) == 1)
