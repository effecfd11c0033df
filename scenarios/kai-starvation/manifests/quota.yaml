# Now `rare` is promised the 32 GPUs that its job needs.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: rare
spec:
  resources:
    gpu: {quota: 32, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
