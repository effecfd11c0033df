"""A job for each node, under a quota of nine tenths of the GPUs and then of them all."""

import tempfile
from pathlib import Path

from gpulab import Lab, scenario


def set_quota(lab: Lab, gpus: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        queue = Path(scratch) / "queue.yaml"
        template = Path(__file__).with_name(queue.name).read_text()
        queue.write_text(template.replace("QUOTA", str(gpus)))
        lab.apply(queue)


@scenario(needs=["kueue"])
def run(lab: Lab) -> None:
    nodes = sum("nvidia.com/gpu" in n["status"]["allocatable"] for n in lab.objects("v1", "Node"))
    fit = nodes * 9 // 10
    set_quota(lab, 8 * fit)
    jobs = lab.submit("job.yaml", copies=nodes)
    lab.expect(jobs, running=fit, pending=nodes - fit, because="quota", timeout=600)
    set_quota(lab, 8 * nodes)
    lab.expect(jobs, running=nodes, timeout=600)
