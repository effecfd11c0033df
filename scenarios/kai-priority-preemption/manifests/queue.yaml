# 32 GPUs, and no more.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: product
spec:
  resources:
    gpu: {quota: 32, limit: 32, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
