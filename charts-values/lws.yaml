# LeaderWorkerSet's Helm values. The image's tag comes from cluster/versions.yaml.

# The chart always pulls, which fails offline, even for an image that the node already has.
image:
  manager:
    pullPolicy: IfNotPresent

# The chart asks for a whole CPU and 1 GiB, too much for controllers that share a laptop.
resources:
  requests: {cpu: 10m, memory: 64Mi}
