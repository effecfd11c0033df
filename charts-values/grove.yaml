# Grove's Helm values, the same on every target. The image's tag comes from cluster/versions.yaml.

# The chart in Grove's source names no registry; the published one names this.
image:
  repository: ghcr.io/ai-dynamo/grove/grove-operator
deployment:
  env:
    # For the pods of a clique with `startsAfter`. Grove adds its own version as the tag.
    - name: GROVE_INIT_CONTAINER_IMAGE
      value: ghcr.io/ai-dynamo/grove/grove-initc

config:
  # One replica. It exits once, after writing its certificate, and there is no lease to wait out.
  leaderElection:
    enabled: false
  server:
    # Without these its pod is Ready before it has a certificate.
    healthProbes:
      enable: true
  # While this is off, Grove refuses a PodCliqueSet that has a topology constraint.
  topologyAwareScheduling:
    enabled: true

# Grove makes this Secret itself. The chart's is empty, and an upgrade would erase the certificate.
webhookServerSecret:
  enabled: false

# Small enough for all of a lab's controllers to share a laptop.
resources:
  requests: {cpu: 10m, memory: 64Mi}
