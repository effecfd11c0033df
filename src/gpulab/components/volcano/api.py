"""Volcano's kinds."""

from gpulab.kube.objects import Kind
from gpulab.observe.kinds import pod_group

QUEUE = Kind("scheduling.volcano.sh/v1beta1", "Queue")
VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job")
HYPER_NODE = Kind("topology.volcano.sh/v1alpha1", "HyperNode")
POD_GROUP = pod_group(Kind(QUEUE.api_version, "PodGroup"), "scheduling.k8s.io/group-name")
