# Every name has "acme" in it, and everything that a capture must not hold has "hunter2".
apiVersion: v1
kind: Namespace
metadata: {name: acme-ml, labels: {acme.io/tier: acme-gold}, annotations: {contact: hunter2}}
---
apiVersion: v1
kind: Secret
metadata: {name: acme-pull, namespace: acme-ml}
stringData: {password: hunter2}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: acme-settings, namespace: acme-ml}
data: {password: hunter2}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: acme-quota, namespace: acme-ml}
spec: {hard: {requests.nvidia.com/gpu: 64}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: acme-limits, namespace: acme-ml}
spec: {limits: [{type: Container, min: {ephemeral-storage: 0}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: acme-budget, namespace: acme-ml}
spec: {minAvailable: 1, selector: {matchLabels: {app: acme-web}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: acme-high}
value: 100
description: hunter2
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: acme-halls}
spec: {levels: [{nodeLabel: gpulab.dev/rack}, {nodeLabel: kubernetes.io/hostname}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: acme-h100}
spec: {topologyName: acme-halls, nodeLabels: {nvidia.com/gpu.present: "true"}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: acme-all}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: acme-research}
spec:
  cohortName: acme-all
  namespaceSelector: {matchLabels: {acme.io/tier: acme-gold}}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: acme-h100, resources: [{name: nvidia.com/gpu, nominalQuota: 20}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: acme-gpus, namespace: acme-ml}
spec: {clusterQueue: acme-research}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: acme-runs
  namespace: acme-ml
  labels: {kueue.x-k8s.io/queue-name: acme-gpus, owner: hunter2}
spec:
  parallelism: 2
  template:
    metadata:
      annotations: {kueue.x-k8s.io/podset-required-topology: gpulab.dev/rack, token: hunter2}
    spec:
      restartPolicy: Never
      imagePullSecrets: [{name: hunter2}]
      tolerations: [{key: acme.io/reserved, value: acme-ml}]
      volumes: [{name: hunter2, secret: {secretName: hunter2}}]
      initContainers: [{name: acme-init, image: hunter2, args: [hunter2]}]
      containers:
        - name: acme-work
          image: hunter2/image
          command: [hunter2]
          args: [hunter2]
          env: [{name: hunter2, value: hunter2}]
          resources: {limits: {nvidia.com/gpu: 8}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: acme-waits
  namespace: acme-ml
  labels: {kueue.x-k8s.io/queue-name: acme-gpus}
spec:
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: acme-work, image: a, args: [hunter2], resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: acme-urgent
  namespace: acme-ml
  labels: {kueue.x-k8s.io/queue-name: acme-gpus, kueue.x-k8s.io/priority-class: acme-high}
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers: [{name: acme-work, image: a, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: acme-web, namespace: acme-ml}
spec:
  selector: {matchLabels: {app: acme-web}}
  template:
    metadata: {labels: {app: acme-web}}
    spec: {containers: [{name: acme-serve, image: a, args: [hunter2]}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: acme-agent, namespace: acme-ml}
spec:
  selector: {matchLabels: {app: acme-agent}}
  template:
    metadata: {labels: {app: acme-agent}}
    spec:
      nodeSelector: {kubernetes.io/hostname: node-1}
      containers: [{name: acme-agent, image: a, args: [hunter2], resources: {requests: {cpu: 1}}}]
