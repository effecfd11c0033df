# Each keeps one pod available. The service has a second to spare, and the job has not.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chat
spec:
  minAvailable: 1
  selector:
    matchLabels:
      app: chat
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: train
spec:
  minAvailable: 1
  selector:
    matchLabels:
      batch.kubernetes.io/job-name: train
