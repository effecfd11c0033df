apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: priority-90
  labels:
    gpulab.dev/managed: 'true'
value: 90
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: job-8
spec:
  queue: green
  priorityClassName: priority-90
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
              nvidia.com/gpu: 4
              cpu: 4
              memory: 4Gi
            limits:
              nvidia.com/gpu: 4
        automountServiceAccountToken: false
        priorityClassName: priority-90
  maxRetry: 10000
  policies:
  - event: PodEvicted
    action: RestartJob
