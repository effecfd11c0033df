# Three more, with no required level.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: late
  labels:
    kai.scheduler/queue: serving
  annotations:
    kai.scheduler/topology: lab
    kai.scheduler/topology-preferred-placement: gpulab.dev/rack
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 3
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
