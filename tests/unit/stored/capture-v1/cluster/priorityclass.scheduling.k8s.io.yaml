apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  creationTimestamp: '2026-12-27T13:37:48Z'
  name: system-cluster-critical
  uid: 7302f0d5-3f41-498a-aa8e-e8ae58218f31
preemptionPolicy: PreemptLowerPriority
value: 2000000000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  creationTimestamp: '2026-12-27T13:37:48Z'
  name: system-node-critical
  uid: 9b5f7f14-0c40-4f21-9402-e4d73852baa4
preemptionPolicy: PreemptLowerPriority
value: 2000001000
