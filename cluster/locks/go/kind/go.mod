module gpulab.dev/kind

go 1.26.3

require sigs.k8s.io/kind v0.31.0
