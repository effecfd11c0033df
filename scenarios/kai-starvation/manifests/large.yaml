# A gang of 32 GPUs: twice the fair share of its queue.
apiVersion: batch/v1
kind: Job
metadata:
  name: large
  annotations:
    kai.scheduler/batch-min-member: "4"
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels:
        kai.scheduler/queue: rare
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
