"""How a copy of a cluster gets back the workloads of Volcano."""

from gpulab.components.restore import Restoring

RESTORING = Restoring()
