# Nine pods that need one another, on eight nodes. The default scheduler places them one by one.
apiVersion: batch/v1
kind: Job
metadata:
  name: loose
spec:
  parallelism: 9
  completions: 9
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
