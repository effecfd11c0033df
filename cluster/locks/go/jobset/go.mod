module gpulab.dev/jobset

go 1.26.3

require sigs.k8s.io/jobset v0.12.0
