apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '1970-01-01T00:00:00Z'
  labels:
    kubernetes.io/metadata.name: kueue-partial-admission-a5d5
  name: kueue-partial-admission-a5d5
  uid: f7ad2989-f2b1-5ed6-902a-24c3848f6fee
