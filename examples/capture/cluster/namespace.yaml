apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-27T13:37:47Z'
  labels:
    kubernetes.io/metadata.name: default
  name: default
  uid: ef5a7207-c1da-4746-98d1-2b7010359b95
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-27T13:37:47Z'
  labels:
    kubernetes.io/metadata.name: kube-node-lease
  name: kube-node-lease
  uid: 0db0407c-6ae0-4332-b8c7-94236372c2cc
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-27T13:37:47Z'
  labels:
    kubernetes.io/metadata.name: kube-public
  name: kube-public
  uid: 32f0f290-b30a-497f-a0dd-cbccdae460bc
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-27T13:37:47Z'
  labels:
    kubernetes.io/metadata.name: kube-system
  name: kube-system
  uid: c7d9ac63-51db-450e-aadc-9585f8591378
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-27T13:37:51Z'
  labels:
    gpulab.dev/host: 'true'
    kubernetes.io/metadata.name: kueue-system
  name: kueue-system
  uid: 668bb71b-4fb6-4d43-8a83-2324d2ffc7fe
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-27T13:38:45Z'
  labels:
    kubernetes.io/metadata.name: production
  name: production
  uid: 1460d4c1-754d-4313-bb11-cffd21603b10
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-27T13:38:45Z'
  labels:
    kubernetes.io/metadata.name: research
  name: research
  uid: b8e710a0-ab55-4f75-8f31-4c4a235b0861
