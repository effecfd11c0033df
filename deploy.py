"""The lab, top to bottom.

    pyinfra inventories/local.py deploy.py          # the same as: gpulab up
    pyinfra inventories/local.py deploy.py --dry    # what would change

The inventory says where the lab runs and which components it has. Versions are in
cluster/versions.yaml, and each component's settings are in charts-values/.
"""

from gpulab.components.registry import in_order
from gpulab.labs.deploy import for_this_host
from gpulab.provision import preflight, state
from gpulab.spec.request import ConvergeRequest
from gpulab.targets import target_for, with_available


@for_this_host
def deploy(request: ConvergeRequest) -> None:
    spec = with_available(request.spec)
    target = target_for(spec)

    preflight.fit(spec, target.checks, name="Check every machine, before any is changed")
    state.record(spec, request.remember, name="Record the lab")

    # Tools, a Kubernetes cluster, and workers that offer GPUs.
    target.cluster(request)

    # One at a time, each working before the next: their webhooks see one another's pods.
    for component in in_order(spec.components):
        target.install(component)

    # On `local`, the next lab like this one starts from its saved state.
    target.conclude()
