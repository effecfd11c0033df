apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels:
        app: serve
        kai.scheduler/queue: vision
      annotations:
        gpu-memory: "8000"
    spec:
      schedulerName: kai-scheduler
      terminationGracePeriodSeconds: 1
      containers:
        - name: model
          image: busybox:1.37
          command: [sleep, "86400"]
          env:
            - {name: RUNAI_GPU_MEMORY_LIMIT, value: 16G}
