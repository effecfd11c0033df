# Training on two nodes of 8 GPUs each.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: gang
  labels:
    kueue.x-k8s.io/queue-name: training
spec:
  runtimeRef:
    kind: TrainingRuntime
    name: idle
  trainer:
    numNodes: 2
    resourcesPerNode:
      limits:
        nvidia.com/gpu: 8
