# KAI's Helm values, the same on every target. The images' tag comes from cluster/versions.yaml.

global:
  # The chart in KAI's source has a placeholder here.
  registry: ghcr.io/kai-scheduler/kai-scheduler
  # The chart has this off. It stays on between scenarios because, while it is off, KAI's webhook
  # refuses every change to a pod that has a fraction, even the removal of a finalizer.
  gpuSharing: true

# A lab has only the queues of its scenario, its replay or the cluster that it copies. The chart's
# default-queue and default-parent-queue would be two more, under names that those may use too.
# So a pod that names no queue waits, until something makes default-queue.
defaultQueue:
  createDefaultQueue: false

# Not the chart's: gpulab adds these fields to the spec of the default SchedulingShard, for
# settings such as usageDBConfig that the chart has no value for.
shardSpec: {}
# In the same way, `fractioningSpec` is added to the GpuFractioningConfig of KAI 0.18 and later.
# On gpu_nodes, gpulab puts the sockets of the lab's own containerd there.

# Small enough for all of a lab's controllers to share a laptop.
binder: &small
  resources:
    requests: {cpu: 10m, memory: 64Mi}
podgrouper: *small
podgroupcontroller: *small
queuecontroller: *small
admission: *small
scheduler: *small
