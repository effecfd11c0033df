# LeaderWorkerSet's Helm values. The image's tag comes from cluster/versions.yaml.

image:
  manager:
    pullPolicy: IfNotPresent

# The chart asks for a whole CPU and 1 GiB.
resources:
  requests: {cpu: 10m, memory: 64Mi}
