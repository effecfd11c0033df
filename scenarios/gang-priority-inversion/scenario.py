"""A part-placed gang holds the GPUs that an urgent job needs. Gang scheduling frees them."""

from gpulab import Control, Lab, scenario

NO_GANG = Control(
    "there is no gang scheduling",
    replace={"manifests/gang.yaml": "manifests/gang-of-one.yaml"},
    fails_at=2,
    instead=dict(pending=0, pods=8),
)


@scenario(needs=["volcano"], gpus=64, scales=True, fills=True, control=NO_GANG)
def run(lab: Lab) -> None:
    lab.apply("manifests/priority.yaml")

    lab.ask("A plain Job has nine pods for eight nodes, and an urgent job follows. What runs?")
    with lab.step("Eight of nine pods take every GPU and can never finish, and urgent work waits"):
        loose = lab.submit("manifests/loose.yaml")
        lab.expect(loose, running=0, pending=0, pods=8)
        urgent = lab.submit("manifests/urgent.yaml")
        lab.expect(urgent, pending=1, because="capacity")
        lab.delete(urgent + loose)

    lab.ask("The same nine pods come as a gang. Does the urgent job run now?")
    with lab.step("As a gang, the same job waits whole, and the urgent one runs"):
        gang = lab.submit("manifests/gang.yaml")
        lab.expect(gang, pending=1, pods=0, because="capacity")
        urgent = lab.submit("manifests/urgent.yaml")
        lab.expect(urgent, running=1)
