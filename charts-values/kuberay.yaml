# KubeRay's module ships no chart, so gpulab makes one from its kustomization:
# cluster/kustomized-chart.tpl lists the values. The image's tag comes from cluster/versions.yaml.

# The kustomization's own image. The chart needs its name, to give it the pin's tag.
image:
  repository: quay.io/kuberay/operator

container:
  # One replica: after a restart there is no lease to wait out. This replaces upstream's one
  # argument, which turns on a feature gate that is on anyway from v1.3.
  args: [--enable-leader-election=false]
  resources:
    # Small enough for all of a lab's controllers to share a laptop.
    requests: {cpu: 10m, memory: 64Mi}
    # Upstream's tenth of a CPU would slow the operator down while a scenario waits for it.
    limits: {cpu: "1"}
