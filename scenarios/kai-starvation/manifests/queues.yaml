# Neither queue has a quota. What is spare is shared 3 to 1, so the fair share of `rare` is 16 GPUs.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: busy
spec:
  resources:
    gpu: {quota: 0, limit: -1, overQuotaWeight: 3}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: rare
spec:
  resources:
    gpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
