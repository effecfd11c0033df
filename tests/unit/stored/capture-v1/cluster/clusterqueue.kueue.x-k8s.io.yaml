apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  creationTimestamp: '2026-12-27T13:38:45Z'
  finalizers:
  - kueue.x-k8s.io/resource-in-use
  name: production
  uid: a0d5f34d-948d-4811-b247-af15d78b91d2
spec:
  cohortName: gpus
  flavorFungibility:
    whenCanBorrow: MayStopSearch
    whenCanPreempt: TryNextFlavor
  namespaceSelector: {}
  preemption:
    borrowWithinCohort:
      policy: Never
    reclaimWithinCohort: Any
    withinClusterQueue: LowerPriority
  queueingStrategy: BestEffortFIFO
  resourceGroups:
  - coveredResources:
    - nvidia.com/gpu
    flavors:
    - name: h100
      resources:
      - name: nvidia.com/gpu
        nominalQuota: '8'
  stopPolicy: None
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  creationTimestamp: '2026-12-27T13:38:45Z'
  finalizers:
  - kueue.x-k8s.io/resource-in-use
  name: research
  uid: 08dbb046-de4a-4b32-89c1-7b5168559451
spec:
  cohortName: gpus
  flavorFungibility:
    whenCanBorrow: MayStopSearch
    whenCanPreempt: TryNextFlavor
  namespaceSelector: {}
  preemption:
    borrowWithinCohort:
      policy: Never
    reclaimWithinCohort: Any
    withinClusterQueue: LowerPriority
  queueingStrategy: BestEffortFIFO
  resourceGroups:
  - coveredResources:
    - nvidia.com/gpu
    flavors:
    - name: h100
      resources:
      - name: nvidia.com/gpu
        nominalQuota: '24'
  stopPolicy: None
