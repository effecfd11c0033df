# The same, but decode selects a GPU that no node has.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: chat
spec:
  replicas: 1
  template:
    cliqueStartupType: CliqueStartupTypeExplicit
    cliques:
      - name: frontend
        spec:
          roleName: frontend
          replicas: 1
          podSpec:
            terminationGracePeriodSeconds: 1
            containers:
              - name: serve
                image: busybox:1.37
                command: [sleep, "86400"]
                readinessProbe:
                  exec: {command: ["true"]}
                  initialDelaySeconds: 5
                  periodSeconds: 1
      - name: prefill
        spec:
          roleName: prefill
          replicas: 2
          startsAfter: [frontend]
          podSpec:
            terminationGracePeriodSeconds: 1
            containers:
              - name: serve
                image: busybox:1.37
                command: [sleep, "86400"]
                readinessProbe:
                  exec: {command: ["true"]}
                  initialDelaySeconds: 5
                  periodSeconds: 1
                resources:
                  limits:
                    nvidia.com/gpu: 8
      - name: decode
        spec:
          roleName: decode
          replicas: 1
          startsAfter: [prefill]
          podSpec:
            nodeSelector:
              nvidia.com/gpu.product: no-such-gpu
            terminationGracePeriodSeconds: 1
            containers:
              - name: serve
                image: busybox:1.37
                command: [sleep, "86400"]
                resources:
                  limits:
                    nvidia.com/gpu: 8
    podCliqueScalingGroups:
      - name: model
        cliqueNames: [prefill, decode]
        replicas: 2
        minAvailable: 1
