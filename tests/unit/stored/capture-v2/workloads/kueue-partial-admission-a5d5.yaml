namespace: kueue-partial-admission-a5d5
name: sweep
state: running
queue: sweeps
size: 5
created: '2026-12-25T13:55:55Z'
started: '2026-12-25T13:55:55Z'
root:
  apiVersion: batch/v1
  kind: Job
  name: sweep
owners:
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations:
      kueue.x-k8s.io/job-min-parallelism: '2'
    creationTimestamp: '2026-12-25T13:55:55Z'
    labels:
      kueue.x-k8s.io/queue-name: sweeps
    name: sweep
    namespace: kueue-partial-admission-a5d5
    uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    completions: 8
    manualSelector: false
    parallelism: 5
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
    suspend: false
    template:
      metadata:
        annotations:
          kueue.x-k8s.io/workload: job-sweep-2a786
        labels:
          batch.kubernetes.io/controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
          batch.kubernetes.io/job-name: sweep
          controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
          job-name: sweep
          kueue.x-k8s.io/cluster-queue-name: sweeps
          kueue.x-k8s.io/local-queue-name: sweeps
          kueue.x-k8s.io/podset: main
      spec:
        containers:
        - image: digest:7c5310ad0d636deb
          name: train
          resources:
            limits:
              nvidia.com/gpu: '8'
        restartPolicy: Never
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 1
  status:
    conditions:
    - lastTransitionTime: '2026-12-25T13:55:56Z'
      reason: JobResumed
      status: 'False'
      type: Suspended
    startTime: '2026-12-25T13:55:56Z'
pods:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kueue.x-k8s.io/workload: job-sweep-2a786
    creationTimestamp: '2026-12-25T13:55:55Z'
    finalizers:
    - batch.kubernetes.io/job-tracking
    labels:
      batch.kubernetes.io/controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      batch.kubernetes.io/job-name: sweep
      controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      job-name: sweep
      kueue.x-k8s.io/cluster-queue-name: sweeps
      kueue.x-k8s.io/local-queue-name: sweeps
      kueue.x-k8s.io/podset: main
    name: sweep-7w597
    namespace: kueue-partial-admission-a5d5
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: sweep
      uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
    uid: 6bcee5d1-a66e-4956-8335-7853eaf2ad29
  spec:
    containers:
    - image: digest:7c5310ad0d636deb
      name: train
      resources:
        limits:
          nvidia.com/gpu: '8'
        requests:
          nvidia.com/gpu: '8'
    nodeName: node-2
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    terminationGracePeriodSeconds: 1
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
    startTime: '2026-12-25T13:55:56Z'
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kueue.x-k8s.io/workload: job-sweep-2a786
    creationTimestamp: '2026-12-25T13:55:56Z'
    finalizers:
    - batch.kubernetes.io/job-tracking
    labels:
      batch.kubernetes.io/controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      batch.kubernetes.io/job-name: sweep
      controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      job-name: sweep
      kueue.x-k8s.io/cluster-queue-name: sweeps
      kueue.x-k8s.io/local-queue-name: sweeps
      kueue.x-k8s.io/podset: main
    name: sweep-8cr4t
    namespace: kueue-partial-admission-a5d5
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: sweep
      uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
    uid: 43e2e144-a387-467f-9fe5-6b4c1b410beb
  spec:
    containers:
    - image: digest:7c5310ad0d636deb
      name: train
      resources:
        limits:
          nvidia.com/gpu: '8'
        requests:
          nvidia.com/gpu: '8'
    nodeName: node-8
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    terminationGracePeriodSeconds: 1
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
    startTime: '2026-12-25T13:55:56Z'
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kueue.x-k8s.io/workload: job-sweep-2a786
    creationTimestamp: '2026-12-25T13:55:56Z'
    finalizers:
    - batch.kubernetes.io/job-tracking
    labels:
      batch.kubernetes.io/controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      batch.kubernetes.io/job-name: sweep
      controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      job-name: sweep
      kueue.x-k8s.io/cluster-queue-name: sweeps
      kueue.x-k8s.io/local-queue-name: sweeps
      kueue.x-k8s.io/podset: main
    name: sweep-92mvz
    namespace: kueue-partial-admission-a5d5
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: sweep
      uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
    uid: 3af54047-90a7-4046-971b-5deac9fd10df
  spec:
    containers:
    - image: digest:7c5310ad0d636deb
      name: train
      resources:
        limits:
          nvidia.com/gpu: '8'
        requests:
          nvidia.com/gpu: '8'
    nodeName: node-1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    terminationGracePeriodSeconds: 1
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
    startTime: '2026-12-25T13:55:56Z'
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kueue.x-k8s.io/workload: job-sweep-2a786
    creationTimestamp: '2026-12-25T13:55:55Z'
    finalizers:
    - batch.kubernetes.io/job-tracking
    labels:
      batch.kubernetes.io/controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      batch.kubernetes.io/job-name: sweep
      controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      job-name: sweep
      kueue.x-k8s.io/cluster-queue-name: sweeps
      kueue.x-k8s.io/local-queue-name: sweeps
      kueue.x-k8s.io/podset: main
    name: sweep-nzpj2
    namespace: kueue-partial-admission-a5d5
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: sweep
      uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
    uid: f27fbd53-9e99-455a-9865-9e7165f58a38
  spec:
    containers:
    - image: digest:7c5310ad0d636deb
      name: train
      resources:
        limits:
          nvidia.com/gpu: '8'
        requests:
          nvidia.com/gpu: '8'
    nodeName: node-3
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    terminationGracePeriodSeconds: 1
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
    startTime: '2026-12-25T13:55:55Z'
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kueue.x-k8s.io/workload: job-sweep-2a786
    creationTimestamp: '2026-12-25T13:55:55Z'
    finalizers:
    - batch.kubernetes.io/job-tracking
    labels:
      batch.kubernetes.io/controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      batch.kubernetes.io/job-name: sweep
      controller-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
      job-name: sweep
      kueue.x-k8s.io/cluster-queue-name: sweeps
      kueue.x-k8s.io/local-queue-name: sweeps
      kueue.x-k8s.io/podset: main
    name: sweep-xzw9d
    namespace: kueue-partial-admission-a5d5
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: sweep
      uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
    uid: e60064a7-cedd-42b5-977d-9e9273f347e0
  spec:
    containers:
    - image: digest:7c5310ad0d636deb
      name: train
      resources:
        limits:
          nvidia.com/gpu: '8'
        requests:
          nvidia.com/gpu: '8'
    nodeName: node-4
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    terminationGracePeriodSeconds: 1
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
    startTime: '2026-12-25T13:55:56Z'
records:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    creationTimestamp: '2026-12-25T13:55:55Z'
    finalizers:
    - kueue.x-k8s.io/resource-in-use
    labels:
      kueue.x-k8s.io/job-uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
    name: job-sweep-2a786
    namespace: kueue-partial-admission-a5d5
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: sweep
      uid: 700600b5-5002-4b79-ad54-73e9d31ebc12
    uid: 25b893bf-2930-4b22-aea6-20c18873c1a5
  spec:
    active: true
    podSets:
    - count: 8
      minCount: 2
      name: main
      template:
        metadata:
          labels:
            batch.kubernetes.io/job-name: sweep
        spec:
          containers:
          - image: digest:7c5310ad0d636deb
            name: train
            resources:
              limits:
                nvidia.com/gpu: '8'
          restartPolicy: Never
          schedulerName: default-scheduler
          terminationGracePeriodSeconds: 1
      topologyRequest:
        podIndexLabel: batch.kubernetes.io/job-completion-index
    priority: 0
    queueName: sweeps
  status:
    admission:
      clusterQueue: sweeps
      podSetAssignments:
      - count: 5
        flavors:
          nvidia.com/gpu: gpu
        name: main
        resourceUsage:
          nvidia.com/gpu: '40'
    conditions:
    - lastTransitionTime: '2026-12-25T13:55:56Z'
      reason: Started
      status: 'True'
      type: PodsReady
    - lastTransitionTime: '2026-12-25T13:55:55Z'
      reason: QuotaReserved
      status: 'True'
      type: QuotaReserved
    - lastTransitionTime: '2026-12-25T13:55:55Z'
      reason: Admitted
      status: 'True'
      type: Admitted
