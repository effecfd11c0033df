apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: wide
spec:
  replicas: 1
  template:
    cliques:
      - name: frontend
        spec:
          roleName: frontend
          replicas: 1
          podSpec:
            containers:
              - {name: serve, image: "busybox:1.37", resources: {limits: {nvidia.com/gpu: 1}}}
      - name: worker
        spec:
          roleName: worker
          replicas: 1
          podSpec:
            containers:
              - {name: serve, image: "busybox:1.37", resources: {limits: {nvidia.com/gpu: 9}}}
    podCliqueScalingGroups:
      - {name: model, cliqueNames: [worker], replicas: 2, minAvailable: 1}
