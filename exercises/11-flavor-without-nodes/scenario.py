"""Kueue admits jobs that no node will take."""

from gpulab import Exercise, Lab, scenario

EXERCISE = Exercise(
    "The batch queue has quota on the 32 A100s. Kueue admits its jobs, and then their pods stay "
    "Pending. Make them run, and keep them off the H100s, which are for others.",
    edit=["queue.yaml"],
    hints=[
        "Kueue copies a flavor's `nodeLabels` into each pod's node selector, whether or not any "
        "node has them.",
        "Compare them with `kubectl get nodes -L nvidia.com/gpu.product`.",
        "The label's value must be `NVIDIA-A100-SXM4-80GB`.",
    ],
)
A100 = "NVIDIA-A100-SXM4-80GB"


@scenario(needs=["kueue"], shape="default", exercise=EXERCISE)
def run(lab: Lab) -> None:
    a100s = lab.nodes({"gpulab.dev/block": "block-2"}, labels={"nvidia.com/gpu.product": A100})
    lab.apply("queue.yaml")
    with lab.step("Four jobs run, all on A100s"):
        jobs = lab.submit("job.yaml", copies=4)
        lab.expect(jobs, running=4)
        lab.check(
            "every pod is on an A100",
            lambda: {pod["spec"]["nodeName"] for pod in lab.pods(jobs)} == set(a100s),
        )
        lab.check(
            "a node selector keeps them there",
            lambda: all(pod["spec"].get("nodeSelector") for pod in lab.pods(jobs)),
        )
