apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  creationTimestamp: '2026-12-25T13:55:55Z'
  finalizers:
  - kueue.x-k8s.io/resource-in-use
  name: sweeps
  uid: 53d0eba6-165b-4ba9-a75f-67fc7dc70f15
spec:
  flavorFungibility:
    whenCanBorrow: MayStopSearch
    whenCanPreempt: TryNextFlavor
  namespaceSelector: {}
  preemption:
    borrowWithinCohort:
      policy: Never
    reclaimWithinCohort: Never
    withinClusterQueue: Never
  queueingStrategy: BestEffortFIFO
  resourceGroups:
  - coveredResources:
    - nvidia.com/gpu
    flavors:
    - name: gpu
      resources:
      - name: nvidia.com/gpu
        nominalQuota: '40'
  stopPolicy: None
