"""Every way to hold a part of a node: fractions, a sidecar's GPUs, MIG slices and DRA devices."""

from gpulab import scenario


@scenario(needs=["kai"])
def run(lab):
    lab.nodes(resources={"nvidia.com/gpu": 0})
    lab.nodes(count=2, labels={"nvidia.com/gpu.count": "3"}, resources={"nvidia.com/gpu": 3})
    lab.nodes({"kubernetes.io/hostname": "node-3"}, resources={"nvidia.com/mig-1g.10gb": 7})
    lab.apply("cluster.yaml")
    lab.expect(lab.submit("running.yaml"), running=6)
    lab.expect(lab.submit("waiting.yaml"), pending=4)
