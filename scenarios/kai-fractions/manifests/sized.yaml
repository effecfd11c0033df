# In MiB. The GPU has 81559.
apiVersion: batch/v1
kind: Job
metadata:
  name: sized
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: notebooks
      annotations:
        gpu-memory: "30000"
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: notebook
          image: busybox:1.37
          command: [sleep, "86400"]
