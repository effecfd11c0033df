# A group of two nodes, which would like to share a rack.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: pair
  labels:
    kueue.x-k8s.io/queue-name: serving
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      metadata:
        annotations:
          kueue.x-k8s.io/podset-preferred-topology: gpulab.dev/rack
      spec:
        terminationGracePeriodSeconds: 1
        containers:
          - name: serve
            image: busybox:1.37
            command: [sleep, "86400"]
            resources:
              limits:
                nvidia.com/gpu: 8
