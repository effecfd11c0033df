apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: acme-research}
spec:
  displayName: hunter2
  resources:
    gpu: {quota: 9, limit: 9, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
---
apiVersion: batch/v1
kind: Job
metadata: {name: acme-runs, namespace: default}
spec:
  template:
    metadata: {labels: {kai.scheduler/queue: acme-research}, annotations: {gpu-fraction: "0.5"}}
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers: [{name: acme-work, image: a, args: [hunter2]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: acme-waits, namespace: default}
spec:
  template:
    metadata: {labels: {kai.scheduler/queue: acme-research}}
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers: [{name: acme-work, image: a, resources: {limits: {nvidia.com/gpu: 10}}}]
