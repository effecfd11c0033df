# The DRA example driver's Helm values. The image's tag comes from cluster/versions.yaml.

fullnameOverride: dra-example-driver

# Also the DeviceClass's name. With "gpu" in it, KAI would take the driver's nodes for DRA-only,
# and place no pod there that asks for nvidia.com/gpu.
driverName: devices.example.com

kubeletPlugin:
  # Its devices are made up, and have nothing to do with a node's nvidia.com/gpu.
  numDevices: 8
  # One rack is enough, and on `local` each node's driver is a process on this machine.
  nodeSelector:
    gpulab.dev/rack: rack-1
