module gpulab.dev/kwok

go 1.26.3

require sigs.k8s.io/kwok v0.8.0
