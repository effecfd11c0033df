apiVersion: batch/v1
kind: Job
metadata:
  name: urgent
  labels:
    kueue.x-k8s.io/queue-name: research
    kueue.x-k8s.io/priority-class: urgent
spec:
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: train
          image: busybox:1.37
          command: [sleep, "86400"]
          resources:
            limits:
              nvidia.com/gpu: 8
