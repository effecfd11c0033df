apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  creationTimestamp: '2026-12-25T13:55:55Z'
  name: sweeps
  namespace: kueue-partial-admission-a5d5
  uid: 32917ba2-0d56-47da-b9a4-4e3a23c73cfc
spec:
  clusterQueue: sweeps
  stopPolicy: None
