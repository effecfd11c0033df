apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  creationTimestamp: '2026-12-27T13:38:46Z'
  name: gpus
  namespace: production
  uid: e8c160de-5daf-469c-879a-ba1576627eea
spec:
  clusterQueue: production
  stopPolicy: None
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  creationTimestamp: '2026-12-27T13:38:45Z'
  name: gpus
  namespace: research
  uid: a51d9b91-eb7a-425b-bade-20f6fa9935e3
spec:
  clusterQueue: research
  stopPolicy: None
