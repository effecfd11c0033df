apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: priority-10
  labels:
    gpulab.dev/managed: 'true'
value: 10
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: job-7
spec:
  queue: red
  priorityClassName: priority-10
  tasks:
  - name: work
    replicas: 1
    template:
      spec:
        restartPolicy: Never
        terminationGracePeriodSeconds: 1
        containers:
        - name: work
          image: busybox:1.37
          command:
          - sleep
          - '86400'
          resources:
            requests:
              nvidia.com/gpu: 8
              cpu: 8
              memory: 8Gi
            limits:
              nvidia.com/gpu: 8
        automountServiceAccountToken: false
        priorityClassName: priority-10
  maxRetry: 10000
  policies:
  - event: PodEvicted
    action: RestartJob
