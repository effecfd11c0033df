module gpulab.dev/dra

go 1.26.3

require sigs.k8s.io/dra-example-driver v0.4.0
