# The same, as a wish.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: in-a-rack
spec:
  schedulerName: volcano
  queue: default
  minAvailable: 3
  networkTopology:
    mode: soft
    highestTierAllowed: 1
  tasks:
    - name: worker
      replicas: 3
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
