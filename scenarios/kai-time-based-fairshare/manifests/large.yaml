# A gang of 40 GPUs, about 60% of the cluster. By weight alone, its queue is due 28.
apiVersion: batch/v1
kind: Job
metadata:
  name: large
  annotations:
    kai.scheduler/batch-min-member: "5"
spec:
  parallelism: 5
  completions: 5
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
