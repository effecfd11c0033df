apiVersion: batch/v1
kind: Job
metadata:
  name: nightly
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: vision
      annotations:
        gpu-fraction: "0.25"
        kai.scheduler/container.tune.gpu-memory.portion.limit: "0.5"
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: tune
          image: busybox:1.37
          command: [sleep, "86400"]
