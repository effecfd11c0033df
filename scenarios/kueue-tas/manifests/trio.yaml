# A group of three nodes, with the same wish. A rack has two.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: trio
  labels:
    kueue.x-k8s.io/queue-name: serving
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 3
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
