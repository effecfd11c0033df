module gpulab.dev/kuberay

go 1.26.3

require github.com/ray-project/kuberay/ray-operator v1.6.2
