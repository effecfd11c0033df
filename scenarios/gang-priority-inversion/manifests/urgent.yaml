apiVersion: batch/v1
kind: Job
metadata:
  name: urgent
spec:
  template:
    spec:
      priorityClassName: urgent-but-polite
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "86400"]
          resources:
            limits:
              nvidia.com/gpu: 8
