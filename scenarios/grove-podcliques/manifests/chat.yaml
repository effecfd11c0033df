# A frontend, and two copies of a model of which the service needs one. The frontend and prefill
# take 5 s to become Ready, so that a pod which did not wait for them would show.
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
