"""The names by which a file depends on the second kube-scheduler."""

from gpulab.components.markers import Markers

MARKERS = Markers(
    domains=r"second\.example\.com",
    brand="second",
    metrics="second",
    features={},
    schedulers=("second-scheduler",),
)
