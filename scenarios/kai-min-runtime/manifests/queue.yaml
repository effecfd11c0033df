# Room for one job, which cannot be preempted in its first two hours.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: product
spec:
  preemptMinRuntime: 2h
  resources:
    gpu: {quota: 8, limit: 8, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
