apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: red
spec:
  schedulerName: volcano
  queue: red
  minAvailable: 1
  maxRetry: 100
  policies:
    - {event: PodEvicted, action: RestartJob}
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 1
          containers:
            - name: train
              image: busybox:1.37
              command: [sleep, "86400"]
              resources:
                requests:
                  cpu: 1
                limits:
                  nvidia.com/gpu: 8
