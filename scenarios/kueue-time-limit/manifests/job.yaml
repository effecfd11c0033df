# It would run for a day. Kueue counts the hour from its admission, not from its submission.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: training
    kueue.x-k8s.io/max-exec-time-seconds: "3600"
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
