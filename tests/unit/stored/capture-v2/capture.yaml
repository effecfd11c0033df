version: 2
kubernetes: v1.34.3
time: '2026-12-25T13:55:56Z'
anonymized: false
schedulers:
- configuration: null
  flags: {}
  name: kueue
  namespace: null
  version: null
left_out:
- bears_on_scheduling: true
  what: every Namespace
  why: the dump has none
- bears_on_scheduling: true
  what: every PriorityClass.scheduling.k8s.io
  why: the dump has none
- bears_on_scheduling: false
  what: labels that nothing selects on (2)
  why: dropped_labels lists their keys, and --keep-label keeps one
- bears_on_scheduling: true
  what: the configuration of kueue
  why: 'the dump lacks its ConfigMap: kubectl get configmap kueue-manager-config -n kueue-system -o yaml'
- bears_on_scheduling: true
  what: the version of kueue
  why: its Deployment was not found
dropped_labels:
- gpulab.dev/managed
- gpulab.dev/run
files:
  cluster/clusterqueue.kueue.x-k8s.io.yaml: 1
  cluster/localqueue.kueue.x-k8s.io.yaml: 1
  cluster/namespace.yaml: 1
  cluster/node.yaml: 5
  workloads/kueue-partial-admission-a5d5.yaml: 1
