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
  name: job-1
spec:
  queue: blue
  priorityClassName: priority-50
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
        priorityClassName: priority-50
  maxRetry: 10000
  policies:
  - event: PodEvicted
    action: RestartJob
