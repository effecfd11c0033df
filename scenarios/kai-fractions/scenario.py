"""Two pods share one GPU, by portion or by memory, and a third waits."""

from gpulab import Control, Lab, scenario

WHOLE = Control(
    "each pod asks for a whole GPU",
    replace={"manifests/half.yaml": "manifests/half-as-whole.yaml"},
    fails_at=1,
    instead=dict(running=1, pending=2, because="capacity"),
    settle=5,  # KAI would have placed a second pod within a cycle or two, of a second each
)


@scenario(needs=["kai"], values={"kai": {"global": {"gpuSharing": True}}}, control=WHOLE)
def run(lab: Lab) -> None:
    lab.apply("manifests/queue.yaml")
    lab.nodes(resources={"nvidia.com/gpu": 0})
    lab.nodes(count=1, labels={"nvidia.com/gpu.count": "1"}, resources={"nvidia.com/gpu": 1})

    lab.ask("The lab is down to one GPU. How many of three jobs run, if each asks for half?")
    with lab.step("Two halves share the GPU, and a third waits"):
        halves = lab.submit("manifests/half.yaml", copies=3)
        lab.expect(halves, running=2, pending=1, because="capacity")

    lab.ask("One of the two ends. Must the third wait for the whole GPU to be free?")
    with lab.step("The third takes the half that another leaves"):
        lab.finish(halves, 1)
        lab.expect(halves, running=2, finished=1)

    lab.ask("The GPU has 80 GiB. How many of three jobs run, if each asks for 30000 MiB?")
    with lab.step("Two requests for memory share it too"):
        lab.delete(halves)
        sized = lab.submit("manifests/sized.yaml", copies=3)
        lab.expect(sized, running=2, pending=1, because="capacity")
