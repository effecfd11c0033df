# A Ray head and two workers of 8 GPUs each.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gang
  labels:
    kueue.x-k8s.io/queue-name: training
spec:
  # The cluster forms, then waits for someone to submit work to it.
  submissionMode: InteractiveMode
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: &small {num-cpus: "0", object-store-memory: "100000000"}
      template:
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: head
              image: rayproject/ray:2.52.1
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: *small
        template:
          spec:
            terminationGracePeriodSeconds: 1
            containers:
              - name: worker
                image: rayproject/ray:2.52.1
                resources:
                  limits:
                    nvidia.com/gpu: 8
