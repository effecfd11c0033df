# KubeRay's module ships no chart, so gpulab makes one from its kustomization:
# cluster/kustomized-chart.tpl lists the values. The image's tag comes from cluster/versions.yaml.

image:
  repository: quay.io/kuberay/operator

container:
  # One replica: after a restart there is no lease to wait out.
  args: [--enable-leader-election=false]
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {cpu: "1"}
