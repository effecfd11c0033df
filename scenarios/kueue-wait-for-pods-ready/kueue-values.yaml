# This timeout applies to every workload in the cluster. Real clusters allow minutes.
managerConfig:
  controllerManagerConfigYaml:
    waitForPodsReady:
      timeout: 10s
      requeuingStrategy:
        backoffBaseSeconds: 1
