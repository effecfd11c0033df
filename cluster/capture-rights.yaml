# All that `gpulab capture` needs. Bind it to the account that runs it:
#   kubectl apply -f capture-rights.yaml
#   kubectl create clusterrolebinding gpulab-capture --clusterrole gpulab-capture --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpulab-capture
rules:
  # The schedulers' configuration. If yours has another name, a capture says which to add.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config, volcano-scheduler-configmap]
    verbs: [get]

  # Kubernetes. Events say why some workloads wait, and are not saved.
  - apiGroups: [""]
    resources: [nodes, namespaces, pods, resourcequotas, limitranges, events]
    verbs: [list]
  # Service accounts do too, and are not saved either.
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csidrivers, csinodes], verbs: [list]}
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list]
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]

  # Kueue.
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - admissionchecks
      - clusterqueues
      - cohorts
      - localqueues
      - resourceflavors
      - topologies
      - workloadpriorityclasses
      - workloads
    verbs: [list]

  # KAI.
  - {apiGroups: [scheduling.run.ai], resources: [queues, podgroups], verbs: [list]}
  - {apiGroups: [kai.scheduler], resources: [configs, schedulingshards, topologies], verbs: [list]}

  # Volcano.
  - {apiGroups: [scheduling.volcano.sh], resources: [queues, podgroups], verbs: [list]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list]}
  - {apiGroups: [shard.volcano.sh], resources: [nodeshards], verbs: [list]}

  # The operators' workloads.
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list]}
  - {apiGroups: [ray.io], resources: [rayjobs, rayclusters], verbs: [list]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list]}
  - {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [list]}
  - {apiGroups: [scheduler.grove.io], resources: [podgangs], verbs: [list]}
  - apiGroups: [grove.io]
    resources: [podcliquesets, podcliquescalinggroups, podcliques]
    verbs: [list]
