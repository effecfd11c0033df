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
  name: job-9
spec:
  queue: green
  priorityClassName: priority-50
  tasks:
  - name: work
    replicas: 3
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
              nvidia.com/gpu: 1
              cpu: 1
              memory: 1Gi
            limits:
              nvidia.com/gpu: 1
        automountServiceAccountToken: false
        priorityClassName: priority-50
  maxRetry: 10000
  policies:
  - event: PodEvicted
    action: RestartJob
