"""A job for each node, under a quota of nine tenths of the GPUs, and one expectation over all."""

import tempfile
from pathlib import Path

from gpulab import Lab, scenario


@scenario(needs=["kueue"])
def run(lab: Lab) -> None:
    nodes = sum("nvidia.com/gpu" in n["status"]["allocatable"] for n in lab.objects("v1", "Node"))
    fit = nodes * 9 // 10
    with tempfile.TemporaryDirectory() as scratch:
        queue = Path(scratch) / "queue.yaml"
        queue.write_text(
            Path(__file__).with_name(queue.name).read_text().replace("QUOTA", str(8 * fit))
        )
        lab.apply(queue)
    jobs = lab.submit("job.yaml", copies=nodes)
    lab.expect(jobs, running=fit, pending=nodes - fit, because="quota", timeout=600)
