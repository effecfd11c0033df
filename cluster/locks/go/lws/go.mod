module gpulab.dev/lws

go 1.26.3

require sigs.k8s.io/lws v0.10.0
