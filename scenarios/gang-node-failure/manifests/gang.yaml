# Two pods that start together, and restart together if either is lost.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: gang
spec:
  schedulerName: volcano
  minAvailable: 2
  maxRetry: 10
  policies:
    - events: [PodEvicted, PodFailed]
      action: RestartJob
  tasks:
    - name: worker
      replicas: 2
      template:
        metadata:
          annotations:
            # As `sleep` does on a real node. Volcano can stay in Restarting if pods end at once.
            gpulab.dev/ignores-sigterm: "true"
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 1
          nodeSelector:
            example.com/reserved: training
          containers:
            - name: train
              image: busybox:1.37
              command: [sleep, "86400"]
              resources:
                limits:
                  nvidia.com/gpu: 8
