"""Installing Kueue, and checking that it works."""

from gpulab.artifacts.go import Module
from gpulab.components import registry
from gpulab.components.base import Chart, Program, Scheduler
from gpulab.components.kueue.api import CLUSTER_QUEUE, OLDER_API
from gpulab.components.kueue.capture import CAPTURING
from gpulab.components.kueue.jobs import REPLAYING
from gpulab.components.kueue.markers import MARKERS
from gpulab.components.kueue.observe import OBSERVER
from gpulab.components.kueue.rest import RESTING
from gpulab.components.kueue.restore import RESTORING
from gpulab.components.kueue.tenancy import TENANCY
from gpulab.components.operators import APPWRAPPER, JOBSET, KUBERAY, LWS, TRAINER
from gpulab.components.probes import dry_run
from gpulab.documents import Obj
from gpulab.hardware.shape import GPU
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, OWNED, Kind, Ref
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import nest

_CONFIG = "managerConfig.controllerManagerConfigYaml"


class Kueue(Scheduler):
    gates_every_pod = True

    def lab_values(self, spec: LabSpec) -> Obj:
        """While it is down, its webhooks refuse every pod in the namespaces that it manages.

        So it skips the other controllers and, on someone else's cluster, all that is theirs.
        """
        namespaces = registry.system_namespaces()
        skipped = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": namespaces}
        selector: Obj = {"matchExpressions": [skipped]}
        if spec.target == "existing":
            selector["matchLabels"] = OWNED
        return nest(f"{_CONFIG}.managedJobsNamespaceSelector", selector)

    def restart_after_crds(self) -> list[Ref]:
        return [operator.detect_by for operator in (APPWRAPPER, JOBSET, KUBERAY, LWS, TRAINER)]

    def probe(self, kube: Kube) -> str | None:
        # Its pod is Ready before its webhook is: github.com/kubernetes-sigs/kueue/issues/13036
        older = Kind(OLDER_API, CLUSTER_QUEUE.name)
        served = next(filter(kube.serves, (CLUSTER_QUEUE, older)), CLUSTER_QUEUE)
        if not dry_run(kube, served, {})["metadata"].get("finalizers"):
            return "its webhook did not default a queue"
        return None

    def pod_group_keys(self) -> list[str]:
        return ["kueue.x-k8s.io/pod-group-name"]

    def gpu_quota_fields(self, mapping: Obj, key: str) -> tuple[str, ...]:
        is_gpu_quota = mapping.get("name") == GPU
        return ("nominalQuota", "borrowingLimit", "lendingLimit") if is_gpu_quota else ()


KUEUE = Kueue(
    name="kueue",
    namespace="kueue-system",
    module=Module(
        "kueue",
        "sigs.k8s.io/kueue",
        programs={"kueue": "cmd/kueue"},
        minutes=6,
        files={"chart": "charts/kueue"},
        # Upstream's switch for leaving out an alpha feature that links all of kube-scheduler.
        tags="exclude_scheduler_library",
    ),
    chart=Chart(
        "oci://registry.k8s.io/kueue/charts/kueue",
        # The visibility server wants /visibility, and an APIService that nothing answers stalls
        # discovery for the whole cluster.
        omit_on_host=("templates/visibility/apiservice*",),
    ),
    programs=(
        Program(
            "kueue",
            "registry.k8s.io/kueue/kueue",
            config_file="/controller_manager_config.yaml",
            config={
                "namespace": "{namespace}",
                "health": {"healthProbeBindAddress": "127.0.0.1:{port[8081]}"},
                "metrics": {"bindAddress": "127.0.0.1:{port[8443]}"},
                "webhook": {
                    "host": "127.0.0.1",
                    "port": "{port[9443]}",
                    "certDir": "{root}/tmp/k8s-webhook-server/serving-certs",
                },
                "leaderElection": {"resourceNamespace": "{namespace}"},
            },
            feature_gates={"VisibilityOnDemand": False},
        ),
    ),
    version_keys=("controllerManager.manager.image.tag",),
    deployments=("kueue-controller-manager",),
    detect_by=Ref(CRD, "localqueues.kueue.x-k8s.io"),
    observer=OBSERVER,
    markers=MARKERS,
    tenancy=TENANCY,
    resting=RESTING,
    replaying=REPLAYING,
    restoring=RESTORING,
    capturing=CAPTURING,
)
