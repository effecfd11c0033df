# Two nodes that must share a block, and would like to share a rack.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: pair
  labels:
    kai.scheduler/queue: serving
  annotations:
    kai.scheduler/topology: lab
    kai.scheduler/topology-required-placement: gpulab.dev/block
    kai.scheduler/topology-preferred-placement: gpulab.dev/rack
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        schedulerName: kai-scheduler
        terminationGracePeriodSeconds: 1
        containers:
          - name: serve
            image: busybox:1.37
            command: [sleep, "86400"]
            resources:
              limits:
                nvidia.com/gpu: 8
