# The GPU Operator's Helm values. driver.version comes from cluster/versions.yaml, since the chart's
# own default is older than r615, and driver.enabled from the inventory's "driver".

cdi:
  # Also the chart's default, but stated so that no other pin turns it on. With the NRI plugin on,
  # the fractions of Run:ai v3.0 fail though every version is right.
  nriPluginEnabled: false

operator:
  # gpulab applies the CRDs itself, before the release, and runs no hook Job.
  upgradeCRD: false
