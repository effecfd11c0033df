# AppWrapper has no chart, so gpulab makes one from its kustomization: cluster/kustomized-chart.tpl
# lists the values. The image's tag comes from cluster/versions.yaml.

# The kustomization's own image. The chart needs its name, to give it the pin's tag.
image:
  repository: quay.io/ibm/appwrapper

container:
  # Small enough for all of a lab's controllers to share a laptop.
  resources:
    requests: {cpu: 10m}

patches:
  # One replica: after a restart there is no lease to wait out. The file is one string, so its
  # two addresses are repeated here.
  ConfigMap/appwrapper-operator-config:
    data:
      config.yaml: |
        controllerManager:
          health: {bindAddress: ":8081"}
          metrics: {bindAddress: ":8443"}
          leaderElection: false
