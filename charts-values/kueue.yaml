# Kueue's Helm values, the same on every target. The image's tag comes from cluster/versions.yaml.

controllerManager:
  manager:
    # The chart in Kueue's source names a development image; the published one names this.
    image:
      repository: registry.k8s.io/kueue/kueue
      pullPolicy: IfNotPresent
    # Small enough for a laptop.
    resources:
      requests: {cpu: 100m, memory: 128Mi}
  # There is no leader election below, so the old pod must end before the new one starts.
  strategy:
    type: Recreate
  # Notice a started Kueue within a second, and forgive a busy machine.
  readinessProbe:
    initialDelaySeconds: 0
    periodSeconds: 1
    failureThreshold: 15

managerConfig:
  # Helm sees one string. In `--values` and in a scenario's `values`, give this key a mapping and
  # gpulab merges it in; give it a string and that replaces all of it.
  controllerManagerConfigYaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    health:
      healthProbeBindAddress: :8081
    metrics:
      bindAddress: :8443
    webhook:
      port: 9443
    # One replica: after a crash there is no lease to wait out.
    leaderElection:
      leaderElect: false
    clientConnection:
      qps: 300
      burst: 500
    controller:
      groupKindConcurrency:
        Job.batch: 5
        Pod: 5
        Workload.kueue.x-k8s.io: 5
    # No waitForPodsReady here. It applies to every workload, so only the scenario about it sets
    # a timeout that a run can reach. From v0.19, Kueue's own default is 30 minutes.
    integrations:
      frameworks:
        - batch/job
        - pod
        - deployment
        - jobset.x-k8s.io/jobset
        - leaderworkerset.x-k8s.io/leaderworkerset
        - ray.io/raycluster
        - ray.io/rayjob
        - trainer.kubeflow.org/trainjob
        - workload.codeflare.dev/appwrapper
    # gpulab adds managedJobsNamespaceSelector, which skips every component's namespace and, on an
    # existing cluster, every namespace that gpulab did not make.
    # A claim for one of the DRA example driver's devices counts against this name in a quota.
    resources:
      deviceClassMappings:
        - name: example.com/gpu
          deviceClassNames: [devices.example.com]
