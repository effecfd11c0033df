# Speech's queue, which has no limit.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: speech
spec:
  resources:
    gpu: {quota: 16, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
