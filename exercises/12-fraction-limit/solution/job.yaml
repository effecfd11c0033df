apiVersion: batch/v1
kind: Job
metadata:
  name: tune
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: notebooks
      annotations:
        gpu-fraction: "0.25"
        kai.scheduler/container.train.gpu-memory.portion.limit: "0.5"
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "86400"]
