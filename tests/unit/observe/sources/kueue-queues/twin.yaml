apiVersion: batch/v1
kind: Job
metadata:
  name: twin
  labels: {kueue.x-k8s.io/queue-name: open}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: train, image: "busybox:1.37", resources: {limits: {nvidia.com/gpu: 8}}}
