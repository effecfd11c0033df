# The same pods, either of which may start alone.
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: gang
spec:
  queue: training
  priorityClassName: train
  minMember: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: learner
  labels:
    kai.scheduler/queue: training
  annotations:
    pod-group-name: gang
spec:
  schedulerName: kai-scheduler
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: train
      image: busybox:1.37
      command: [sleep, "86400"]
      resources:
        limits:
          nvidia.com/gpu: 8
---
apiVersion: v1
kind: Pod
metadata:
  name: sampler
  labels:
    kai.scheduler/queue: training
  annotations:
    pod-group-name: gang
spec:
  schedulerName: kai-scheduler
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: train
      image: busybox:1.37
      command: [sleep, "86400"]
      resources:
        limits:
          nvidia.com/gpu: 8
