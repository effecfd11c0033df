# AppWrapper has no chart, so gpulab makes one from its kustomization: cluster/kustomized-chart.tpl
# lists the values. The image's tag comes from cluster/versions.yaml.

image:
  repository: quay.io/ibm/appwrapper

container:
  resources:
    requests: {cpu: 10m}

patches:
  # One replica: after a restart there is no lease to wait out.
  ConfigMap/appwrapper-operator-config:
    data:
      config.yaml: |
        controllerManager:
          leaderElection: false
