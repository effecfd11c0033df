module gpulab.dev/kueue

go 1.26.3

require sigs.k8s.io/kueue v0.19.2
