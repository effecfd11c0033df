# The same job, with a whole GPU.
apiVersion: batch/v1
kind: Job
metadata:
  name: half
  labels:
    kueue.x-k8s.io/queue-name: team
spec:
  template:
    metadata:
      labels:
        kai.scheduler/queue: placement
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "86400"]
          resources:
            limits:
              nvidia.com/gpu: 1
