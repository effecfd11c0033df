apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: priority-50
  labels:
    gpulab.dev/managed: 'true'
value: 50
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: job-3
spec:
  queue: red
  priorityClassName: priority-50
  tasks:
  - name: work
    replicas: 5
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
        priorityClassName: priority-50
  maxRetry: 10000
  policies:
  - event: PodEvicted
    action: RestartJob
