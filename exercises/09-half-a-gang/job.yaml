apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
spec:
  schedulerName: volcano
  queue: default
  minAvailable: 1
  tasks:
    - name: worker
      replicas: 4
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
