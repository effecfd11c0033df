"""KAI's kinds."""

from gpulab.kube.objects import Kind
from gpulab.observe.kinds import pod_group

QUEUE = Kind("scheduling.run.ai/v2", "Queue")
POD_GROUP = pod_group(Kind("scheduling.run.ai/v2alpha2", "PodGroup"), "pod-group-name")
