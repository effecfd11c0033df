"""Groups are packed into a rack, or else a block, and quota still has the last word."""

from gpulab import Control, Lab, scenario

RAISED = Control(
    "the quota is raised to 64",
    replace={"manifests/queue.yaml": "manifests/queue-raised.yaml"},
    fails_at=3,
    instead=dict(running=1, pods=2),
)


@scenario(needs=["kueue", "lws"], shape="default", control=RAISED)
def run(lab: Lab) -> None:
    lab.apply("manifests/topology.yaml")
    lab.apply("manifests/queue.yaml")

    lab.ask("Two pods of 8 GPUs prefer one rack. Where do they go?")
    with lab.step("A group of two nodes fits a rack, and stays in one"):
        pair = lab.submit("manifests/pair.yaml")
        lab.expect(pair, running=1, pods=2, within="rack")

    lab.ask("A group of three prefers one rack too, and a rack has two nodes. Does it run?")
    with lab.step("A group of three fits no rack, and falls back to one block"):
        trio = lab.submit("manifests/trio.yaml")
        lab.expect(trio, running=1, pods=3, within="block")

    lab.ask("40 of the quota's 48 GPUs are in use, and a rack is free. Does a second pair run?")
    with lab.step("A second pair waits for quota, though a whole rack is free"):
        late = lab.submit("manifests/pair.yaml")
        lab.expect(late, pending=1, pods=0, because="quota")
