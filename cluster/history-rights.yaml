# What `gpulab history --follow` needs besides capture-rights.yaml. Bind it in the same way:
#   kubectl apply -f history-rights.yaml
#   kubectl create clusterrolebinding gpulab-history --clusterrole gpulab-history --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpulab-history
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [watch]}
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [watch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, resourceflavors, workloads]
    verbs: [watch]
  - {apiGroups: [scheduling.run.ai, scheduling.volcano.sh], resources: [podgroups], verbs: [watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [watch]}
  - {apiGroups: [ray.io], resources: [rayjobs, rayclusters], verbs: [watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [watch]}
  - {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [watch]}
  - apiGroups: [grove.io]
    resources: [podcliquesets, podcliquescalinggroups, podcliques]
    verbs: [watch]
