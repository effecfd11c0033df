"""The schedulers and operators that a lab can install. Each is known by one line here."""

from gpulab.components import registry
from gpulab.components.dra import DRA
from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.components.grove.install import GROVE
from gpulab.components.kai.scheduler import KAI
from gpulab.components.kueue.scheduler import KUEUE
from gpulab.components.operators import APPWRAPPER, JOBSET, KUBERAY, LWS, TRAINER
from gpulab.components.prometheus import PROMETHEUS
from gpulab.components.volcano.scheduler import VOLCANO

# In the order of installation: a scheduler looks for the operators' kinds as it starts.
registry.register(GPU_OPERATOR, LWS, JOBSET, TRAINER, APPWRAPPER, KUBERAY, DRA, PROMETHEUS)
registry.register(KUEUE, KAI, VOLCANO, GROVE)

#: How to read a cluster that may have any of them.
CATALOG = registry.catalog()
