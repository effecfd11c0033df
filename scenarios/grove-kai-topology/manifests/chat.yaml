# Five nodes: three for prefill, which must share a block, and two for decode, which must too.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: chat
  labels:
    kai.scheduler/queue: inference
spec:
  replicas: 1
  template:
    cliques:
      - name: frontend
        spec:
          roleName: frontend
          replicas: 1
          podSpec:
            schedulerName: kai-scheduler
            terminationGracePeriodSeconds: 1
            containers:
              - name: serve
                image: busybox:1.37
                command: [sleep, "86400"]
      - name: prefill
        topologyConstraint:
          topologyName: serving
          pack: {required: block}
        spec:
          roleName: prefill
          replicas: 3
          podSpec:
            schedulerName: kai-scheduler
            terminationGracePeriodSeconds: 1
            containers:
              - name: serve
                image: busybox:1.37
                command: [sleep, "86400"]
                resources:
                  limits:
                    nvidia.com/gpu: 8
      - name: decode
        topologyConstraint:
          topologyName: serving
          pack: {required: block}
        spec:
          roleName: decode
          replicas: 2
          podSpec:
            schedulerName: kai-scheduler
            terminationGracePeriodSeconds: 1
            containers:
              - name: serve
                image: busybox:1.37
                command: [sleep, "86400"]
                resources:
                  limits:
                    nvidia.com/gpu: 8
