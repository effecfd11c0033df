namespace: research
name: finetune
state: running
queue: gpus
size: 1
created: '2026-12-27T13:38:53Z'
started: '2026-12-27T13:38:53Z'
root:
  apiVersion: batch/v1
  kind: Job
  name: finetune
owners:
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: '2026-12-27T13:38:53Z'
    labels:
      kueue.x-k8s.io/max-exec-time-seconds: '10800'
      kueue.x-k8s.io/queue-name: gpus
    name: finetune
    namespace: research
    uid: ae3fe764-d5b5-4d15-a82f-7a28a748577d
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    completions: 1
    manualSelector: false
    parallelism: 1
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: ae3fe764-d5b5-4d15-a82f-7a28a748577d
    suspend: false
    template:
      metadata:
        annotations:
          kueue.x-k8s.io/workload: job-finetune-d56ca
        labels:
          batch.kubernetes.io/controller-uid: ae3fe764-d5b5-4d15-a82f-7a28a748577d
          batch.kubernetes.io/job-name: finetune
          controller-uid: ae3fe764-d5b5-4d15-a82f-7a28a748577d
          job-name: finetune
          kueue.x-k8s.io/cluster-queue-name: research
          kueue.x-k8s.io/local-queue-name: gpus
          kueue.x-k8s.io/podset: main
      spec:
        containers:
        - image: digest:66c5d07ff90718a4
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
    - lastTransitionTime: '2026-12-27T13:38:53Z'
      reason: JobResumed
      status: 'False'
      type: Suspended
    startTime: '2026-12-27T13:38:53Z'
pods:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kueue.x-k8s.io/workload: job-finetune-d56ca
    creationTimestamp: '2026-12-27T13:38:53Z'
    finalizers:
    - batch.kubernetes.io/job-tracking
    labels:
      batch.kubernetes.io/controller-uid: ae3fe764-d5b5-4d15-a82f-7a28a748577d
      batch.kubernetes.io/job-name: finetune
      controller-uid: ae3fe764-d5b5-4d15-a82f-7a28a748577d
      job-name: finetune
      kueue.x-k8s.io/cluster-queue-name: research
      kueue.x-k8s.io/local-queue-name: gpus
      kueue.x-k8s.io/podset: main
    name: finetune-7zw5p
    namespace: research
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: finetune
      uid: ae3fe764-d5b5-4d15-a82f-7a28a748577d
    uid: 7fe822bf-dbe6-467b-a2fe-bb20c78aad0a
  spec:
    containers:
    - image: digest:66c5d07ff90718a4
      name: work
      resources:
        limits:
          nvidia.com/gpu: '8'
        requests:
          nvidia.com/gpu: '8'
    nodeName: node-2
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
    startTime: '2026-12-27T13:38:53Z'
records:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-27T13:38:53Z'
    finalizers:
    - kueue.x-k8s.io/resource-in-use
    labels:
      kueue.x-k8s.io/job-uid: ae3fe764-d5b5-4d15-a82f-7a28a748577d
    name: job-finetune-d56ca
    namespace: research
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: finetune
      uid: ae3fe764-d5b5-4d15-a82f-7a28a748577d
    uid: a0257c8b-4a2f-4dc9-ae46-9bee3ce29f57
  spec:
    active: true
    maximumExecutionTimeSeconds: 10800
    podSets:
    - count: 1
      name: main
      template:
        metadata:
          labels:
            batch.kubernetes.io/job-name: finetune
        spec:
          containers:
          - image: digest:66c5d07ff90718a4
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
      clusterQueue: research
      podSetAssignments:
      - count: 1
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '8'
    conditions:
    - lastTransitionTime: '2026-12-27T13:38:53Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
    - lastTransitionTime: '2026-12-27T13:38:53Z'
      reason: Admitted
      status: 'True'
      type: Admitted
    - lastTransitionTime: '2026-12-27T13:38:54Z'
      reason: Started
      status: 'True'
      type: PodsReady
---
namespace: research
name: pretrain
state: running
queue: gpus
size: 2
created: '2026-12-27T13:38:48Z'
started: '2026-12-27T13:38:48Z'
root:
  apiVersion: batch/v1
  kind: Job
  name: pretrain
owners:
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: '2026-12-27T13:38:48Z'
    labels:
      kueue.x-k8s.io/queue-name: gpus
    name: pretrain
    namespace: research
    uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    completions: 2
    manualSelector: false
    parallelism: 2
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
    suspend: false
    template:
      metadata:
        annotations:
          kueue.x-k8s.io/workload: job-pretrain-0978d
        labels:
          batch.kubernetes.io/controller-uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
          batch.kubernetes.io/job-name: pretrain
          controller-uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
          job-name: pretrain
          kueue.x-k8s.io/cluster-queue-name: research
          kueue.x-k8s.io/local-queue-name: gpus
          kueue.x-k8s.io/podset: main
      spec:
        containers:
        - image: digest:c5096cc9a6c6400e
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
    - lastTransitionTime: '2026-12-27T13:38:48Z'
      reason: JobResumed
      status: 'False'
      type: Suspended
    startTime: '2026-12-27T13:38:48Z'
pods:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kueue.x-k8s.io/workload: job-pretrain-0978d
    creationTimestamp: '2026-12-27T13:38:48Z'
    finalizers:
    - batch.kubernetes.io/job-tracking
    labels:
      batch.kubernetes.io/controller-uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
      batch.kubernetes.io/job-name: pretrain
      controller-uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
      job-name: pretrain
      kueue.x-k8s.io/cluster-queue-name: research
      kueue.x-k8s.io/local-queue-name: gpus
      kueue.x-k8s.io/podset: main
    name: pretrain-d6sk2
    namespace: research
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: pretrain
      uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
    uid: 2d1a7846-b7d0-4ca5-8b24-fd0024fc43bb
  spec:
    containers:
    - image: digest:c5096cc9a6c6400e
      name: work
      resources:
        limits:
          nvidia.com/gpu: '8'
        requests:
          nvidia.com/gpu: '8'
    nodeName: node-3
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
    startTime: '2026-12-27T13:38:48Z'
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kueue.x-k8s.io/workload: job-pretrain-0978d
    creationTimestamp: '2026-12-27T13:38:48Z'
    finalizers:
    - batch.kubernetes.io/job-tracking
    labels:
      batch.kubernetes.io/controller-uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
      batch.kubernetes.io/job-name: pretrain
      controller-uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
      job-name: pretrain
      kueue.x-k8s.io/cluster-queue-name: research
      kueue.x-k8s.io/local-queue-name: gpus
      kueue.x-k8s.io/podset: main
    name: pretrain-w7c94
    namespace: research
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: pretrain
      uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
    uid: ea2bcca3-0cb7-4815-8c9d-a980727e6755
  spec:
    containers:
    - image: digest:c5096cc9a6c6400e
      name: work
      resources:
        limits:
          nvidia.com/gpu: '8'
        requests:
          nvidia.com/gpu: '8'
    nodeName: node-4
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
    startTime: '2026-12-27T13:38:49Z'
records:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-27T13:38:48Z'
    finalizers:
    - kueue.x-k8s.io/resource-in-use
    labels:
      kueue.x-k8s.io/job-uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
    name: job-pretrain-0978d
    namespace: research
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: pretrain
      uid: 0048f50a-4e53-4bdf-bdee-8788d9ccacc2
    uid: e9fe421d-a82f-4ed9-ae69-73825930939c
  spec:
    active: true
    podSets:
    - count: 2
      name: main
      template:
        metadata:
          labels:
            batch.kubernetes.io/job-name: pretrain
        spec:
          containers:
          - image: digest:c5096cc9a6c6400e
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
      clusterQueue: research
      podSetAssignments:
      - count: 2
        flavors:
          nvidia.com/gpu: h100
        name: main
        resourceUsage:
          nvidia.com/gpu: '16'
    conditions:
    - lastTransitionTime: '2026-12-27T13:38:49Z'
      reason: Started
      status: 'True'
      type: PodsReady
    - lastTransitionTime: '2026-12-27T13:38:48Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
    - lastTransitionTime: '2026-12-27T13:38:48Z'
      reason: Admitted
      status: 'True'
      type: Admitted
---
namespace: research
name: sweep
state: pending
reason: quota-in-use
queue: gpus
order: 1
size: 1
created: '2026-12-27T13:38:57Z'
root:
  apiVersion: batch/v1
  kind: Job
  name: sweep
owners:
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: '2026-12-27T13:38:57Z'
    labels:
      kueue.x-k8s.io/max-exec-time-seconds: '3600'
      kueue.x-k8s.io/queue-name: gpus
    name: sweep
    namespace: research
    uid: 4c17fb33-9f22-4eef-a1c7-ecbfe06ba7ac
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    completions: 1
    manualSelector: false
    parallelism: 1
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: 4c17fb33-9f22-4eef-a1c7-ecbfe06ba7ac
    suspend: true
    template:
      metadata:
        labels:
          batch.kubernetes.io/controller-uid: 4c17fb33-9f22-4eef-a1c7-ecbfe06ba7ac
          batch.kubernetes.io/job-name: sweep
          controller-uid: 4c17fb33-9f22-4eef-a1c7-ecbfe06ba7ac
          job-name: sweep
      spec:
        containers:
        - image: digest:110290c6d0f83347
          name: work
          resources:
            limits:
              nvidia.com/gpu: '4'
        restartPolicy: Never
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
  status:
    conditions:
    - lastTransitionTime: '2026-12-27T13:38:57Z'
      reason: JobSuspended
      status: 'True'
      type: Suspended
records:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-27T13:38:57Z'
    finalizers:
    - kueue.x-k8s.io/resource-in-use
    labels:
      kueue.x-k8s.io/job-uid: 4c17fb33-9f22-4eef-a1c7-ecbfe06ba7ac
    name: job-sweep-79308
    namespace: research
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: sweep
      uid: 4c17fb33-9f22-4eef-a1c7-ecbfe06ba7ac
    uid: a33f6ced-1c1f-4380-8d51-465860a943c5
  spec:
    active: true
    maximumExecutionTimeSeconds: 3600
    podSets:
    - count: 1
      name: main
      template:
        metadata:
          labels:
            batch.kubernetes.io/job-name: sweep
        spec:
          containers:
          - image: digest:110290c6d0f83347
            name: work
            resources:
              limits:
                nvidia.com/gpu: '4'
          restartPolicy: Never
          schedulerName: default-scheduler
          terminationGracePeriodSeconds: 30
      topologyRequest:
        podIndexLabel: batch.kubernetes.io/job-completion-index
    priority: 0
    queueName: gpus
  status:
    conditions:
    - lastTransitionTime: '2026-12-27T13:38:57Z'
      reason: WaitForStart
      status: 'False'
      type: PodsReady
    - lastTransitionTime: '2026-12-27T13:38:57Z'
      reason: Pending
      status: 'False'
      type: QuotaReserved
