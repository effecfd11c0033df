"""How a copy of a cluster gets back the workloads of KAI."""

from gpulab.components.restore import Restoring

RESTORING = Restoring()
