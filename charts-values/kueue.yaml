# Kueue's Helm values, the same on every target. The image's tag comes from cluster/versions.yaml.

controllerManager:
  manager:
    # The chart in Kueue's source always pulls a development image; the published one has this.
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
  # Helm sees one string, so the chart's own settings are repeated here, and each one that differs
  # has a comment. In `--values` and in a scenario's `values`, give this key a mapping and gpulab
  # merges it in; give it a string and that replaces all of it.
  controllerManagerConfigYaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    health:
      healthProbeBindAddress: :8081
    metrics:
      bindAddress: :8443
    webhook:
      port: 9443
    leaderElection:
      # One replica: after a crash there is no lease to wait out.
      leaderElect: false
      resourceName: c1f6bfd2.kueue.x-k8s.io
    clientConnection:
      qps: 300
      burst: 500
    controller:
      groupKindConcurrency:
        Job.batch: 5
        Pod: 5
        Workload.kueue.x-k8s.io: 10
        LocalQueue.kueue.x-k8s.io: 5
        ClusterQueue.kueue.x-k8s.io: 5
        ResourceFlavor.kueue.x-k8s.io: 1
    integrations:
      frameworks:
        - batch/job
        - kubeflow.org/mpijob
        - ray.io/rayjob
        # gpulab leaves this one out before v0.17, which would refuse to start with it.
        - ray.io/rayservice
        - ray.io/raycluster
        - jobset.x-k8s.io/jobset
        - workload.codeflare.dev/appwrapper
        - trainer.kubeflow.org/trainjob
        - pod
        - deployment
        - statefulset
        - leaderworkerset.x-k8s.io/leaderworkerset
    # gpulab adds managedJobsNamespaceSelector, which skips every component's namespace and, on an
    # existing cluster, every namespace that gpulab did not make.
    # Kueue admits no claim of a device class that is not mapped. This is the class of the lab's
    # own DRA driver, whose devices then count against this name in a quota.
    resources:
      deviceClassMappings:
        - name: example.com/gpu
          deviceClassNames: [devices.example.com]
