# The same job, with a whole GPU.
apiVersion: batch/v1
kind: Job
metadata:
  name: half
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: notebooks
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: notebook
          image: busybox:1.37
          command: [sleep, "86400"]
          resources:
            limits:
              nvidia.com/gpu: 1
