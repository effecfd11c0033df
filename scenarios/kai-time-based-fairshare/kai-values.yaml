shardSpec:
  # How strongly past usage counts against a queue's weight. At 0, it does not count.
  kValue: 3
  usageDBConfig:
    clientType: prometheus
    connectionString: http://prometheus.gpulab-prometheus.svc:9090
    usageParams:
      # How far back it counts. A real cluster looks back over days.
      windowSize: 45s
      fetchInterval: 1s
      extraParams:
        queryResolution: 1s
        # The lab's size, so that no kube-state-metrics is needed. Only GPUs are contended.
        gpuCapacityMetric: vector(64)
        cpuCapacityMetric: vector(1)
        memoryCapacityMetric: vector(1)
