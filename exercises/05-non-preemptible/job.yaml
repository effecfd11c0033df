apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: speech
    spec:
      schedulerName: kai-scheduler
      priorityClassName: build
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "86400"]
          resources:
            limits:
              nvidia.com/gpu: 8
