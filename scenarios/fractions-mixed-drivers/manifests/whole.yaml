apiVersion: batch/v1
kind: Job
metadata:
  name: whole
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: training
    spec:
      schedulerName: kai-scheduler
      nodeSelector:
        example.com/missed: "true"
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "86400"]
          resources:
            limits:
              nvidia.com/gpu: 1
