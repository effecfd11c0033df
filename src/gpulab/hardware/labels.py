"""The names that nodes carry, and the labels that GPU Feature Discovery gives a GPU model."""

from collections.abc import Mapping
from dataclasses import dataclass

GPU = "nvidia.com/gpu"
PRODUCT = "nvidia.com/gpu.product"
POOL = "gpulab.dev/pool"

#: The node label for each level of the topology, widest first.
LEVELS = {
    "block": "gpulab.dev/block",
    "rack": "gpulab.dev/rack",
    "node": "kubernetes.io/hostname",
}

#: Marks a node whose GPUs are fake. Only such nodes are ever edited.
FAKE_GPUS = "gpulab.dev/fake-gpus"
#: The label, and the taint, of a node that takes no workloads.
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"

#: Where a cluster that gpulab did not make names a node's pool and its GPUs.
_POOL_LABELS = (
    POOL,
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
)
PRODUCT_LABELS = (
    PRODUCT,
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
)

H100 = "NVIDIA-H100-80GB-HBM3"


@dataclass(frozen=True)
class _GpuModel:
    family: str
    memory_mib: int
    compute: tuple[int, int]
    mig: bool


_MODELS = {
    H100: _GpuModel("hopper", 81559, (9, 0), mig=True),
    "NVIDIA-H100-PCIe": _GpuModel("hopper", 81559, (9, 0), mig=True),
    "NVIDIA-H200": _GpuModel("hopper", 143771, (9, 0), mig=True),
    "NVIDIA-B200": _GpuModel("blackwell", 183359, (10, 0), mig=True),
    "NVIDIA-A100-SXM4-80GB": _GpuModel("ampere", 81920, (8, 0), mig=True),
    "NVIDIA-A100-SXM4-40GB": _GpuModel("ampere", 40960, (8, 0), mig=True),
    "NVIDIA-A100-80GB-PCIe": _GpuModel("ampere", 81920, (8, 0), mig=True),
    "NVIDIA-A100-PCIE-40GB": _GpuModel("ampere", 40960, (8, 0), mig=True),
    "NVIDIA-A10": _GpuModel("ampere", 23028, (8, 6), mig=False),
    "NVIDIA-L4": _GpuModel("ada-lovelace", 23034, (8, 9), mig=False),
    "NVIDIA-L40S": _GpuModel("ada-lovelace", 46068, (8, 9), mig=False),
    "Tesla-T4": _GpuModel("turing", 15360, (7, 5), mig=False),
    "Tesla-V100-SXM2-16GB": _GpuModel("volta", 16384, (7, 0), mig=False),
    "Tesla-V100-SXM2-32GB": _GpuModel("volta", 32768, (7, 0), mig=False),
}
_BY_LOWER_CASE = {product.lower(): model for product, model in _MODELS.items()}


def pool_of(labels: Mapping[str, str]) -> str | None:
    return next(filter(None, map(labels.get, _POOL_LABELS)), None)


def product_of(labels: Mapping[str, str]) -> str | None:
    return next(filter(None, map(labels.get, PRODUCT_LABELS)), None)


def gpu_labels(product: str, count: int, memory_mib: int | None = None) -> dict[str, str]:
    """The labels of a node with these GPUs. What is not known of a product is left out."""
    found: dict[str, object] = {
        "gpu.count": count,
        "gpu.present": "true",
        "gpu.product": product,
        "gpu.replicas": 1,
        "gpu.sharing-strategy": "none",
    }
    if model := _BY_LOWER_CASE.get(product.lower()):
        found |= {
            "gpu.family": model.family,
            "gpu.memory": model.memory_mib,
            "gpu.compute.major": model.compute[0],
            "gpu.compute.minor": model.compute[1],
            "mig.capable": str(model.mig).lower(),
        }
    if memory_mib is not None:
        found["gpu.memory"] = memory_mib
    return {f"nvidia.com/{key}": str(value) for key, value in found.items()}
