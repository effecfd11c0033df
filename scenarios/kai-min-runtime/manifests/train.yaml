apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  # An evicted pod counts as a failure, and its replacement comes 10 s later.
  backoffLimit: 100
  template:
    metadata:
      labels:
        kai.scheduler/queue: product
    spec:
      schedulerName: kai-scheduler
      priorityClassName: train
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "86400"]
          resources:
            limits:
              nvidia.com/gpu: 8
