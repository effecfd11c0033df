apiVersion: v1
kind: Pod
metadata:
  name: pair
  labels: {kai.scheduler/queue: open}
  annotations: {gpu-fraction: "0.6", gpu-fraction-num-devices: "2"}
spec:
  schedulerName: kai-scheduler
  nodeSelector: {kubernetes.io/hostname: node-1}
  containers: [{name: main, image: busybox}]
---
apiVersion: v1
kind: Pod
metadata:
  name: sized
  labels: {kai.scheduler/queue: open}
  annotations: {gpu-memory: "60000"}
spec:
  schedulerName: kai-scheduler
  nodeSelector: {kubernetes.io/hostname: node-1}
  containers: [{name: main, image: busybox}]
---
apiVersion: v1
kind: Pod
metadata:
  name: sidecar
spec:
  nodeSelector: {kubernetes.io/hostname: node-2}
  initContainers:
    - {name: side, image: busybox, restartPolicy: Always, resources: {limits: {nvidia.com/gpu: 1}}}
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: sliced
spec:
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/mig-1g.10gb: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: claimant
spec:
  resourceClaims: [{name: gpus, resourceClaimTemplateName: two}]
  containers: [{name: main, image: busybox}]
---
apiVersion: v1
kind: Pod
metadata:
  name: ignored
  annotations: {gpu-fraction: "0.5"}
spec:
  nodeSelector: {kubernetes.io/hostname: node-5}
  containers: [{name: main, image: busybox}]
