"""A whole lab as one pyinfra deploy, for any deploy.py and inventory."""

from typing import Any

from pyinfra.api import deploy

from gpulab.components.registry import in_order
from gpulab.labs.deploy import errors_logged, lab_of_current_host
from gpulab.provision import state

__all__ = ["lab"]


@deploy("gpulab")
def lab(components: list[str] | None = None, **settings: Any) -> None:
    """Bring up a lab, as ``gpulab up`` does. The inventory must have the host ``@local``.

    + components: the schedulers and operators to install
    + settings: any other key of ``@local``, such as ``target``, ``lab``, ``shape`` or ``pins``

    What is not given here comes from the data of ``@local``, and the default target is ``local``.
    On ``gpu_nodes``, call it for every host of the lab.

    **Example:**

    .. code:: python

        from gpulab.deploys import lab

        lab(target="kind", shape="small")
    """
    given = settings if components is None else settings | {"components": components}
    with errors_logged():
        if (found := lab_of_current_host(given)) is None:
            return
        request, target, spec = found.request, found.target, found.request.spec

        state.checks_pass(spec, target.checks, name="Check every machine, before any is changed")
        if found.inventory:
            state.inventory(spec, found.inventory, name="Record the lab's inventory")
        state.record(spec, request.remember, name="Record the lab")

        # Tools, a Kubernetes cluster, and workers that offer GPUs.
        target.cluster(request)

        # One at a time, each working before the next: their webhooks see one another's pods.
        for component in in_order(spec.components):
            target.install(component)

        # On `local`, the next lab like this one starts from its saved state.
        target.conclude()
