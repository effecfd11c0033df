apiVersion: batch/v1
kind: Job
metadata:
  name: held
  labels: {kueue.x-k8s.io/queue-name: held}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: train, image: "busybox:1.37", resources: {limits: {nvidia.com/gpu: 8}}}
