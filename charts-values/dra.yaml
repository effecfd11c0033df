# The DRA example driver's Helm values. The image's tag comes from cluster/versions.yaml.

fullnameOverride: dra-example-driver

kubeletPlugin:
  # Its devices are made up, and have nothing to do with a node's nvidia.com/gpu.
  numDevices: 8
  # One rack is enough, and on `local` each node's driver is a process on this machine.
  nodeSelector:
    gpulab.dev/rack: rack-1
