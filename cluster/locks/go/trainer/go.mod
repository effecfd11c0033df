module gpulab.dev/trainer

go 1.26.3

require github.com/kubeflow/trainer/v2 v2.2.1
