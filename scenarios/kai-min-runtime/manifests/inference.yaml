# KAI's chart brings both classes: inference is 125, and train is 50.
apiVersion: batch/v1
kind: Job
metadata:
  name: inference
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: product
    spec:
      schedulerName: kai-scheduler
      priorityClassName: inference
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "86400"]
          resources:
            limits:
              nvidia.com/gpu: 8
