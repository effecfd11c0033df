apiVersion: batch/v1
kind: Job
metadata:
  name: behind
  labels: {kueue.x-k8s.io/queue-name: strict}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: train, image: "busybox:1.37", resources: {limits: {nvidia.com/gpu: 1}}}
