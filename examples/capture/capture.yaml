version: 2
kubernetes: v1.34.3
time: '2026-12-27T13:38:57Z'
anonymized: false
schedulers:
- configuration:
    integrations:
      frameworks:
      - batch/job
      - kubeflow.org/mpijob
      - ray.io/rayjob
      - ray.io/rayservice
      - ray.io/raycluster
      - jobset.x-k8s.io/jobset
      - workload.codeflare.dev/appwrapper
      - trainer.kubeflow.org/trainjob
      - pod
      - deployment
      - statefulset
      - leaderworkerset.x-k8s.io/leaderworkerset
    managedJobsNamespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - local-path-storage
        - gpu-operator
        - lws-system
        - jobset-system
        - kubeflow-system
        - appwrapper-system
        - kuberay-system
        - dra-example-driver
        - gpulab-prometheus
        - kueue-system
        - kai-scheduler
        - volcano-system
        - grove-system
    resources: {}
  flags: {}
  name: kueue
  namespace: kueue-system
  version: v0.19.2
left_out: []
dropped_labels: []
files:
  cluster/clusterqueue.kueue.x-k8s.io.yaml: 2
  cluster/localqueue.kueue.x-k8s.io.yaml: 2
  cluster/namespace.yaml: 7
  cluster/node.yaml: 5
  cluster/other-pods.yaml: 1
  cluster/priorityclass.scheduling.k8s.io.yaml: 2
  cluster/resourceflavor.kueue.x-k8s.io.yaml: 1
  cluster/runtimeclass.node.k8s.io.yaml: 1
  workloads/production.yaml: 2
  workloads/research.yaml: 3
