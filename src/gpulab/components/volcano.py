"""Volcano: a pod scheduler with queues and gangs, and a Job of its own."""

from __future__ import annotations

from gpulab.components.component import Chart, Component, Program
from gpulab.components.probes import dry_run
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import CRD, SECRET, Ref, new
from gpulab.model.documents import Obj, dig
from gpulab.observe.kinds import VOLCANO_POD_GROUP
from gpulab.observe.volcano import QUEUE
from gpulab.tools.go import Module

_NAMESPACE = "volcano-system"
_CERTIFICATE = Ref(SECRET, "volcano-admission-secret", _NAMESPACE)
_DEFAULT_QUEUE = Ref(QUEUE, "default")
_ON_HOST = {"--kubeconfig": "{root}/kubeconfig", "--healthz-address": "127.0.0.1:{port[11251]}"}
_OWN_FLAGS = {
    "scheduler": {"--listen-address": "127.0.0.1:{port[8080]}"},
    "controller-manager": {"--listen-address": "127.0.0.1:{port[8081]}"},
    "webhook-manager": {"--listen-address": "127.0.0.1", "--port": "{port[8443]}"},
}


def _certificate() -> Obj:
    """What the chart's hook Job would make, with a shell, openssl and kubectl."""
    from cryptography import x509

    from gpulab.tools.certificates import Authority

    authority, service = Authority(), f"volcano-admission-service.{_NAMESPACE}.svc"
    certificate, key = authority.issue("CN=volcano-admission", x509.DNSName(service))
    files = {"ca.crt": authority.certificate, "tls.crt": certificate, "tls.key": key}
    return new(_CERTIFICATE, stringData=files)


def _probe(kube: Kube) -> str | None:
    dry_run(kube, QUEUE, {})
    # The scheduler makes this queue as it starts, and the controller manager opens it.
    state = dig(kube.get(_DEFAULT_QUEUE), "status", "state")
    return None if state else "its default queue is not there yet"


def _unopened(kube: Kube, queue: Ref) -> str | None:
    """The webhook refuses a job until it has itself seen the queue opened."""
    state = dig(kube.get(queue), "status", "state")
    try:
        if state == "Open":
            dry_run(kube, VOLCANO_POD_GROUP, {"queue": queue.name}, _NAMESPACE)
    except ApiError as error:
        return str(error)
    return None if state else "it has no state yet"


VOLCANO = Component(
    name="volcano",
    namespace=_NAMESPACE,
    module=Module(
        "volcano",
        "volcano.sh/volcano",
        programs={f"vc-{program}": f"cmd/{program}" for program in _OWN_FLAGS},
        minutes=5,
        files={"chart": "installer/helm/chart/volcano"},
        siblings={"volcano.sh/apis": "v1.15.2"},
    ),
    chart=Chart("volcano", "https://volcano-sh.github.io/helm-charts"),
    programs=tuple(
        Program(
            f"vc-{program}",
            f"docker.io/volcanosh/vc-{program}",
            flags=_ON_HOST | flags,
            env={"DEBUG_SOCKET_DIR": "."},  # a longer path may not fit a Unix socket
        )
        for program, flags in _OWN_FLAGS.items()
    ),
    version_keys=("basic.image_tag_version",),
    deployments=("volcano-scheduler", "volcano-controllers", "volcano-admission"),
    probe=_probe,
    mark=Ref(CRD, "queues.scheduling.volcano.sh"),
    makes=(_DEFAULT_QUEUE, Ref(QUEUE, "root")),
    unusable={QUEUE: _unopened},
    supplied={_CERTIFICATE: _certificate},
)
