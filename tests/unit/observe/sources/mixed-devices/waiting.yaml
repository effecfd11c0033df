apiVersion: v1
kind: Pod
metadata:
  name: late
  labels: {kai.scheduler/queue: open}
  annotations: {gpu-memory: "50000"}
spec:
  schedulerName: kai-scheduler
  containers: [{name: main, image: busybox}]
---
apiVersion: v1
kind: Pod
metadata:
  name: many-slices
spec:
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/mig-1g.10gb: 6}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: mistyped
spec:
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpus: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: mistyped-kai
  labels: {kai.scheduler/queue: open}
spec:
  schedulerName: kai-scheduler
  containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpus: 1}}}]
