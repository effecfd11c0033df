"""Installing Volcano, and checking that it works."""

from gpulab.artifacts.go import Module
from gpulab.components.base import Chart, Program, Scheduler
from gpulab.components.probes import dry_run
from gpulab.components.volcano.api import POD_GROUP, QUEUE
from gpulab.components.volcano.capture import CAPTURING
from gpulab.components.volcano.jobs import REPLAYING
from gpulab.components.volcano.markers import MARKERS
from gpulab.components.volcano.observe import JOB_KIND, OBSERVER
from gpulab.components.volcano.rest import RESTING
from gpulab.components.volcano.restore import RESTORING
from gpulab.components.volcano.tenancy import TENANCY
from gpulab.documents import Obj, dig
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import CRD, SECRET, Ref, new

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
    from gpulab.kube.certificates import Authority

    authority, service = Authority(), f"volcano-admission-service.{_NAMESPACE}.svc"
    certificate, key = authority.issue("volcano-admission", service)
    files = {"ca.crt": authority.certificate, "tls.crt": certificate, "tls.key": key}
    return new(_CERTIFICATE, stringData=files)


class Volcano(Scheduler):
    def before_install(self, kube: Kube) -> list[Ref]:
        if kube.get(_CERTIFICATE) is None:
            kube.create(_certificate())
        return [_CERTIFICATE]

    def self_created(self) -> list[Ref]:
        return [_DEFAULT_QUEUE, Ref(QUEUE, "root"), _CERTIFICATE]

    def probe(self, kube: Kube) -> str | None:
        dry_run(kube, QUEUE, {})
        # The scheduler makes this queue as it starts, and the controller manager opens it.
        state = dig(kube.get(_DEFAULT_QUEUE), "status", "state")
        return None if state else "its default queue is not there yet"

    def object_not_ready(self, kube: Kube, ref: Ref) -> str | None:
        """The webhook refuses a job until it has itself seen the job's queue opened."""
        if ref.kind != QUEUE:
            return None
        state = dig(kube.get(ref), "status", "state")
        try:
            if state == "Open":
                dry_run(kube, POD_GROUP.kind, {"queue": ref.name}, _NAMESPACE)
        except ApiError as error:
            return str(error)
        return None if state else "it has no state yet"


VOLCANO = Volcano(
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
    detect_by=Ref(CRD, "queues.scheduling.volcano.sh"),
    workload_kinds=(JOB_KIND, POD_GROUP),
    observer=OBSERVER,
    markers=MARKERS,
    tenancy=TENANCY,
    resting=RESTING,
    replaying=REPLAYING,
    restoring=RESTORING,
    capturing=CAPTURING,
)
