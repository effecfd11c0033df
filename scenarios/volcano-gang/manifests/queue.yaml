# At most 24 GPUs: one gang and a half.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: training
spec:
  capability:
    nvidia.com/gpu: 24
