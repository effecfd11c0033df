"""A gang packs into one block, and its twin that needs one rack waits."""

from gpulab import Control, Lab, scenario

SOFT = Control(
    "the constraint is soft",
    replace={"manifests/in-a-rack.yaml": "manifests/in-a-rack-if-possible.yaml"},
    fails_at=2,
    instead=dict(running=1, pods=3),
)


@scenario(needs=["volcano"], shape="default", control=SOFT)
def run(lab: Lab) -> None:
    lab.apply("manifests/hypernodes.yaml")

    lab.ask("A rack has two nodes and a block has four. Where does a tier-2 gang of three go?")
    with lab.step("A gang of three nodes that allows tier 2 packs into one block"):
        block = lab.submit("manifests/in-a-block.yaml")
        lab.expect(block, running=1, pods=3, within="block")

    lab.ask("A whole block is free. Does the same gang run there if it allows only tier 1?")
    with lab.step("Its tier-1 twin fits no rack, and waits while a whole block is free"):
        rack = lab.submit("manifests/in-a-rack.yaml")
        lab.expect(rack, pending=1, pods=0, because="topology")
