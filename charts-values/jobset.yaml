# JobSet's Helm values. The image's tag comes from cluster/versions.yaml.

# The chart in JobSet's source names a development image; the published one names this.
image:
  repository: registry.k8s.io/jobset/jobset
  pullPolicy: IfNotPresent

controller:
  # One replica: after a restart there is no lease to wait out.
  leaderElection:
    enable: false
  resources:
    requests: {cpu: 10m, memory: 64Mi}
