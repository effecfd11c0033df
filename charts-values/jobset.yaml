# JobSet's Helm values. The image's tag comes from cluster/versions.yaml.

# The chart in JobSet's source always pulls a development image; the published one has this.
image:
  repository: registry.k8s.io/jobset/jobset
  pullPolicy: IfNotPresent

controller:
  # One replica: after a restart there is no lease to wait out.
  leaderElection:
    enable: false
  # Small enough for all of a lab's controllers to share a laptop.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
