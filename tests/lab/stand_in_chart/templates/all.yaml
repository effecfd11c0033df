apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  labels: {app.kubernetes.io/version: {{ .Chart.AppVersion }} }
spec:
  driver: {{ toJson .Values.driver }}
  cdi: {{ toJson .Values.cdi }}
  {{- range list "daemonsets" "dcgm" "dcgmExporter" "devicePlugin" "gfd" "nodeStatusExporter" "operator" "toolkit" }}
  {{ . }}: {}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-operator
spec:
  selector:
    matchLabels: {app: gpu-operator}
  template:
    metadata:
      labels: {app: gpu-operator}
    spec:
      containers:
        - {name: nothing, image: "nothing:{{ .Chart.AppVersion }}"}
