# The DRA example driver's Helm values. The image's tag comes from cluster/versions.yaml.

# gpulab finds the DaemonSet by this name. The chart would put the release's name before it.
fullnameOverride: dra-example-driver

# Also the DeviceClass's name. With "gpu" in it, KAI would take the driver's nodes for DRA-only,
# and place no pod there that asks for nvidia.com/gpu.
driverName: devices.example.com

kubeletPlugin:
  # One rack is enough, and on `local` each node's driver is a process on this machine.
  nodeSelector:
    gpulab.dev/rack: rack-1
