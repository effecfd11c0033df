apiVersion: batch/v1
kind: Job
metadata:
  name: limited
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: train, image: "busybox:1.37", resources: {limits: {nvidia.com/gpu: 8}}}
