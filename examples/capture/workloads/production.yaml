namespace: production
name: embed
state: running
queue: gpus
size: 1
created: '2026-12-27T13:38:50Z'
started: '2026-12-27T13:38:50Z'
root:
  apiVersion: batch/v1
  kind: Job
  name: embed
owners:
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: '2026-12-27T13:38:50Z'
    labels:
      kueue.x-k8s.io/queue-name: gpus
    name: embed
    namespace: production
    uid: 84938c1a-bddf-49a3-95e5-8fd6e51e142c
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    completions: 1
    manualSelector: false
    parallelism: 1
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: 84938c1a-bddf-49a3-95e5-8fd6e51e142c
    suspend: false
    template:
      metadata:
        annotations:
          kueue.x-k8s.io/workload: job-embed-acb1d
        labels:
          batch.kubernetes.io/controller-uid: 84938c1a-bddf-49a3-95e5-8fd6e51e142c
          batch.kubernetes.io/job-name: embed
          controller-uid: 84938c1a-bddf-49a3-95e5-8fd6e51e142c
          job-name: embed
          kueue.x-k8s.io/cluster-queue-name: production
          kueue.x-k8s.io/local-queue-name: gpus
          kueue.x-k8s.io/podset: main
      spec:
        containers:
        - image: digest:5e382a0a668f9b8d
          name: work
          resources:
            limits:
              nvidia.com/gpu: '8'
        nodeSelector:
          nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
        restartPolicy: Never
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
  status:
    conditions:
    - lastTransitionTime: '2026-12-27T13:38:50Z'
      reason: JobResumed
      status: 'False'
      type: Suspended
    startTime: '2026-12-27T13:38:50Z'
pods:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kueue.x-k8s.io/workload: job-embed-acb1d
    creationTimestamp: '2026-12-27T13:38:50Z'
    finalizers:
    - batch.kubernetes.io/job-tracking
    labels:
      batch.kubernetes.io/controller-uid: 84938c1a-bddf-49a3-95e5-8fd6e51e142c
      batch.kubernetes.io/job-name: embed
      controller-uid: 84938c1a-bddf-49a3-95e5-8fd6e51e142c
      job-name: embed
      kueue.x-k8s.io/cluster-queue-name: production
      kueue.x-k8s.io/local-queue-name: gpus
      kueue.x-k8s.io/podset: main
    name: embed-654lf
    namespace: production
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: embed
      uid: 84938c1a-bddf-49a3-95e5-8fd6e51e142c
    uid: 13536639-ae41-44cc-8737-257c84422961
  spec:
    containers:
    - image: digest:5e382a0a668f9b8d
      name: work
      resources:
        limits:
          nvidia.com/gpu: '8'
        requests:
          nvidia.com/gpu: '8'
    nodeName: node-1
    nodeSelector:
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
  status:
    phase: Running
    startTime: '2026-12-27T13:38:51Z'
records:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-27T13:38:50Z'
    finalizers:
    - kueue.x-k8s.io/resource-in-use
    labels:
      kueue.x-k8s.io/job-uid: 84938c1a-bddf-49a3-95e5-8fd6e51e142c
    name: job-embed-acb1d
    namespace: production
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: embed
      uid: 84938c1a-bddf-49a3-95e5-8fd6e51e142c
    uid: 9a03d6a1-c767-4f16-aad3-da9182e0aee3
  spec:
    active: true
    podSets:
    - count: 1
      name: main
      template:
        metadata:
          labels:
            batch.kubernetes.io/job-name: embed
        spec:
          containers:
          - image: digest:5e382a0a668f9b8d
            name: work
            resources:
              limits:
                nvidia.com/gpu: '8'
          restartPolicy: Never
          schedulerName: default-scheduler
          terminationGracePeriodSeconds: 30
      topologyRequest:
        podIndexLabel: batch.kubernetes.io/job-completion-index
    priority: 0
    queueName: gpus
  status:
    admission:
      clusterQueue: production
      podSetAssignments:
      - count: 1
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '8'
    conditions:
    - lastTransitionTime: '2026-12-27T13:38:51Z'
      reason: Started
      status: 'True'
      type: PodsReady
    - lastTransitionTime: '2026-12-27T13:38:50Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
    - lastTransitionTime: '2026-12-27T13:38:50Z'
      reason: Admitted
      status: 'True'
      type: Admitted
---
namespace: production
name: rerank
state: pending
reason: quota-in-use
queue: gpus
order: 1
size: 1
created: '2026-12-27T13:38:55Z'
root:
  apiVersion: batch/v1
  kind: Job
  name: rerank
owners:
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: '2026-12-27T13:38:55Z'
    labels:
      kueue.x-k8s.io/queue-name: gpus
    name: rerank
    namespace: production
    uid: 927ac953-237f-426f-bb69-ca9ff9609663
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    completions: 1
    manualSelector: false
    parallelism: 1
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: 927ac953-237f-426f-bb69-ca9ff9609663
    suspend: true
    template:
      metadata:
        labels:
          batch.kubernetes.io/controller-uid: 927ac953-237f-426f-bb69-ca9ff9609663
          batch.kubernetes.io/job-name: rerank
          controller-uid: 927ac953-237f-426f-bb69-ca9ff9609663
          job-name: rerank
      spec:
        containers:
        - image: digest:ddb9946f49ef1f2b
          name: work
          resources:
            limits:
              nvidia.com/gpu: '8'
        restartPolicy: Never
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
  status:
    conditions:
    - lastTransitionTime: '2026-12-27T13:38:55Z'
      reason: JobSuspended
      status: 'True'
      type: Suspended
records:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-27T13:38:55Z'
    finalizers:
    - kueue.x-k8s.io/resource-in-use
    labels:
      kueue.x-k8s.io/job-uid: 927ac953-237f-426f-bb69-ca9ff9609663
    name: job-rerank-56550
    namespace: production
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: rerank
      uid: 927ac953-237f-426f-bb69-ca9ff9609663
    uid: 984dad58-8478-4de0-8913-bc61b8e4b2d8
  spec:
    active: true
    podSets:
    - count: 1
      name: main
      template:
        metadata:
          labels:
            batch.kubernetes.io/job-name: rerank
        spec:
          containers:
          - image: digest:ddb9946f49ef1f2b
            name: work
            resources:
              limits:
                nvidia.com/gpu: '8'
          restartPolicy: Never
          schedulerName: default-scheduler
          terminationGracePeriodSeconds: 30
      topologyRequest:
        podIndexLabel: batch.kubernetes.io/job-completion-index
    priority: 0
    queueName: gpus
  status:
    conditions:
    - lastTransitionTime: '2026-12-27T13:38:55Z'
      reason: WaitForStart
      status: 'False'
      type: PodsReady
    - lastTransitionTime: '2026-12-27T13:38:55Z'
      reason: Pending
      status: 'False'
      type: QuotaReserved
