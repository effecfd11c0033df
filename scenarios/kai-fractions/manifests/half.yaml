# A fraction is an annotation. The container asks for no nvidia.com/gpu.
apiVersion: batch/v1
kind: Job
metadata:
  name: half
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: notebooks
      annotations:
        gpu-fraction: "0.5"
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: notebook
          image: busybox:1.37
          command: [sleep, "86400"]
