apiVersion: node.k8s.io/v1
handler: nvidia
kind: RuntimeClass
metadata:
  creationTimestamp: '2026-12-27T13:37:51Z'
  name: nvidia
  uid: 3ffab659-0333-4dd8-839e-bc4d0fa93386
