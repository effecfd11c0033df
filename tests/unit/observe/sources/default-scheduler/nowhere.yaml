apiVersion: batch/v1
kind: Job
metadata:
  name: nowhere
spec:
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {gpulab.dev/rack: absent}
      containers:
        - {name: train, image: "busybox:1.37", resources: {limits: {nvidia.com/gpu: 1}}}
