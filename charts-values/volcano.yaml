# Volcano's Helm values, the same on every target. The images' tag comes from cluster/versions.yaml.

basic:
  image_pull_policy: IfNotPresent

custom:
  # Volcano's default, changed to serve all the scenarios:
  #   - `reclaim` and `capacity`, in place of `proportion`, let a queue take back what it deserves;
  #   - `network-topology-aware` reads HyperNodes;
  #   - without `overcommit`, a gang can queue up on a full cluster, as it must in order to reclaim.
  # A file that Volcano cannot read is only logged, and its default then stays in force.
  scheduler_config_override: |
    actions: enqueue, allocate, reclaim, backfill
    tiers:
      - plugins:
          - name: priority
          - name: gang
            enablePreemptable: false
          - name: conformance
      - plugins:
          - name: drf
            enablePreemptable: false
          - name: predicates
          - name: capacity
          - name: nodeorder
          - name: binpack
          - name: network-topology-aware
