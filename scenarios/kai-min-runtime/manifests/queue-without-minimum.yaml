# The control: the same queue with no minimum run time.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: product
spec:
  resources:
    gpu: {quota: 8, limit: 8, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
