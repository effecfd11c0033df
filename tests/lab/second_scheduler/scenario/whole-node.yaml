apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      schedulerName: second-scheduler
      restartPolicy: Never
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "3600"]
          resources: {limits: {nvidia.com/gpu: 8}}
