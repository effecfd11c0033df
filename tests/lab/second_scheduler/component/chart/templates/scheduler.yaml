apiVersion: v1
kind: ServiceAccount
metadata:
  name: second
{{- range list "scheduler" "volumes" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: second-{{ . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ eq . "volumes" | ternary "system:volume-scheduler" "system:kube-scheduler" }}
subjects:
  - {kind: ServiceAccount, name: second, namespace: {{ $.Release.Namespace }}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: second
data:
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection: {leaderElect: false}
    profiles:
      - schedulerName: {{ .Values.profile }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: second
spec:
  selector:
    matchLabels: {app: second}
  template:
    metadata:
      labels: {app: second}
    spec:
      serviceAccountName: second
      containers:
        - name: scheduler
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          command: [kube-scheduler, --config=/config/scheduler.yaml]
          readinessProbe:
            httpGet: {path: /readyz, port: 10259, scheme: HTTPS}
            failureThreshold: 15
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - {name: config, configMap: {name: second}}
