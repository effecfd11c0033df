"""Kueue: quota and admission in front of a pod scheduler."""

from __future__ import annotations

from gpulab.components.component import Chart, Component, Program
from gpulab.components.operators import APPWRAPPER, JOBSET, KUBERAY, LWS, TRAINER
from gpulab.components.probes import dry_run
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, Ref
from gpulab.observe.kueue import CLUSTER_QUEUE
from gpulab.tools.go import Module


def _probe(kube: Kube) -> str | None:
    # Kueue's pod is Ready before its webhook is: github.com/kubernetes-sigs/kueue/issues/13036
    answer = dry_run(kube, CLUSTER_QUEUE, {})
    return None if answer["metadata"].get("finalizers") else "its webhook did not default a queue"


KUEUE = Component(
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
    probe=_probe,
    mark=Ref(CRD, "localqueues.kueue.x-k8s.io"),
    gates_every_pod=True,  # by its webhook
    notices_late=tuple(each.mark for each in (APPWRAPPER, JOBSET, KUBERAY, LWS, TRAINER)),
)
