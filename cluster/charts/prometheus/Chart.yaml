# One Prometheus with no storage beyond its pod, and no operator: enough for KAI's usage history.
apiVersion: v2
name: prometheus
version: 1.0.0
