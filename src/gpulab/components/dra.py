"""The example driver for Dynamic Resource Allocation: made-up GPUs that pods claim."""

from gpulab.artifacts.go import Module
from gpulab.components.base import Chart, Component, Program
from gpulab.kube.client import Kube
from gpulab.kube.objects import POD, Ref
from gpulab.observe.usage import DEVICE_CLASS, RESOURCE_SLICE

_NAME = "dra-example-driver"
_DRIVER = "devices.example.com"


class Dra(Component):
    on_workers = True

    def probe(self, kube: Kube) -> str | None:
        slices = (found["spec"] for found in kube.items(RESOURCE_SLICE))
        published = {spec.get("nodeName") for spec in slices if spec["driver"] == _DRIVER}
        silent = {pod["spec"].get("nodeName") for pod in kube.items(POD, _NAME)} - published
        return f"{silent.pop()} has published no devices" if silent else None


DRA = Dra(
    name="dra",
    namespace=_NAME,
    module=Module(
        "dra",
        f"sigs.k8s.io/{_NAME}",
        programs={"dra-example-kubeletplugin": "cmd/dra-example-kubeletplugin"},
        minutes=2,
        files={"chart": f"deployments/helm/{_NAME}"},
    ),
    chart=Chart(f"oci://registry.k8s.io/{_NAME}/charts/{_NAME}"),
    # It writes to the kubelet's folders.
    programs=(
        Program("dra-example-kubeletplugin", f"registry.k8s.io/{_NAME}/{_NAME}", sandboxed=True),
    ),
    version_keys=("image.tag",),
    deployments=(f"{_NAME}-kubeletplugin",),
    detect_by=Ref(DEVICE_CLASS, _DRIVER),
)
