# Urgent work goes to the head of the line, but may evict nothing.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent-but-polite
value: 1000
preemptionPolicy: Never
