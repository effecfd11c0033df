"""A group is placed whole within one block, or not at all."""

from gpulab import Control, Lab, scenario

ANYWHERE = Control(
    "the last group requires no level",
    replace={"manifests/late.yaml": "manifests/late-anywhere.yaml"},
    fails_at=3,
    instead=dict(running=1, pods=3),
)


@scenario(needs=["kai", "lws"], shape="default", control=ANYWHERE)
def run(lab: Lab) -> None:
    lab.apply("manifests/setup.yaml")

    lab.ask("Two pods of 8 GPUs require one block, and prefer one rack. Where do they go?")
    with lab.step("A group of two nodes is packed into one rack"):
        pair = lab.submit("manifests/pair.yaml")
        lab.expect(pair, running=1, pods=2, within="rack")

    lab.ask("A group of three follows, on the same terms. Where does it go?")
    with lab.step("A group of three takes the other block"):
        trio = lab.submit("manifests/trio.yaml")
        lab.expect(trio, running=1, pods=3, within="block")

    lab.ask("Three nodes are left, and another group of three arrives. Does it run?")
    with lab.step("Three nodes are free, but in no one block, so a third group waits"):
        late = lab.submit("manifests/late.yaml")
        lab.expect(late, pending=1, pods=0, because="topology")
