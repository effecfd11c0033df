apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: acme-runs, namespace: default}
spec:
  tasks:
    - name: acme-worker
      replicas: 2
      template:
        spec:
          containers:
            - {name: acme-work, image: a, args: [hunter2], resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: acme-waits, namespace: default}
spec:
  tasks:
    - name: acme-worker
      replicas: 1
      template:
        spec:
          containers: [{name: acme-work, image: a, resources: {limits: {nvidia.com/gpu: 10}}}]
