"""How a copy of a cluster gets back the workloads of Kueue."""

from gpulab.components.restore import Restoring

RESTORING = Restoring()
