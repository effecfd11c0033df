"""The names by which a file depends on Kueue."""

from gpulab.components.markers import Feature, Markers

MARKERS = Markers(
    domains=r"kueue\.x-k8s\.io",
    brand="kueue",
    metrics="kueue",
    features={
        Feature.QUOTA: r"/queue-name$",
        Feature.GANG: r"/(pod-group-(name|total-count)|job-min-parallelism)$",
        Feature.PRIORITY: r"/priority-class$",
        Feature.TOPOLOGY: r"/podset-(\w+-topology|slice-.*|group-name)$",
    },
    admits_jobs=True,
    default_queue=("LocalQueue", "default"),
    takes_all_pods=lambda _annotations: True,
)
